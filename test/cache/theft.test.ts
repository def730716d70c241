import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { expect, test } from 'vitest';
import { startTestCache } from '../support/cache.ts';
import { cliAs } from '../support/cli.ts';
import { scratchFolder } from '../support/scratch.ts';
import { contentsOf, passFor, startOffice } from './rig.ts';

test('a stolen disk holds no content, file name or credential, and its cache can be replaced', async () => {
  const { hub, owner, cache, blocks, pin, pins } = await startOffice();
  await pin();
  await expect.poll(pins).toMatchObject([{ state: 'ready' }]);
  const { session } = cache.node.link.accepted!;
  const projectKey = cache.node.keys.get(cache.node.keys.projectIds()[0]!)!.export();
  const listing = (await cache.node.warming.listingPage(cache.node.keys.projectIds()[0]!, null))!;
  await cache.stop();

  const disk = contentsOf(cache.dataDir);
  const secrets = [
    ...blocks.map(({ bytes }) => bytes.subarray(0, 32)),
    'shot-0',
    listing.slice(-40),
    cache.env.SERVICE_NODE_CREDENTIAL!,
    session!,
    projectKey,
    projectKey.toString('base64url'),
  ];
  expect(secrets.filter((secret) => disk.includes(secret))).toEqual([]);
  expect(disk.includes('"projectName":"film"')).toBe(true);

  const cli = cliAs(hub.url, owner.token);
  const seedFile = join(scratchFolder(), 'seed.env');
  for (const command of [
    ['nodes', 'revoke', 'office'],
    ['revocations', 'mark-lost', 'office'],
    ['nodes', 're-enroll', 'office', '--out', seedFile],
  ]) {
    expect(await cli(...command, '--yes')).toMatchObject({ exitCode: 0 });
  }
  expect((await passFor(hub, owner)).caches).toEqual([]);
  const replacement = await startTestCache(hub, { env: parseEnv(readFileSync(seedFile, 'utf8')) });
  await expect.poll(() => replacement.status().warming.pins).toMatchObject([{ state: 'ready' }]);
});
