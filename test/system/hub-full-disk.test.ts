import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { hourMs } from '../../src/base/clock.ts';
import { verifyHub } from '../../src/hub/retention/verify.ts';
import { purgeTrash } from '../../src/protocol/api/history.ts';
import { cliAs } from '../support/cli.ts';
import { output } from '../support/machines.ts';
import { codeOf, startProject } from '../support/project.ts';
import { scratchFolder, seededBytes } from '../support/scratch.ts';

const diskBytes = 24 * 2 ** 20;
const retryable = { code: 'storage_exceeded', status: 503, transient: true, retryAfterMs: 60_000 };

async function setUp() {
  const dataDir = scratchFolder();
  await output(['mount', '-t', 'tmpfs', '-o', `size=${diskBytes}`, 'tmpfs', dataDir]);
  onTestFinished(async () => {
    await output(['umount', dataDir]);
  });
  const project = await startProject({ settings: { dataDir, databaseUrl: undefined, s3Url: undefined } });
  await project.put({ first: 'still here' });
  async function pullFirst() {
    const folder = scratchFolder();
    const pull = await cliAs(project.rig.url, project.rig.owner.token)('pull', folder, '--project', 'film');
    expect(pull.exitCode, pull.stderr).toBe(0);
    return readFileSync(join(folder, 'first'), 'utf8');
  }
  return { ...project, dataDir, pullFirst };
}

test('pushes that fill the disk are refused for now, and leave room to read, purge and collect', async () => {
  const { rig, put, call, pullFirst, cleanUpAfter } = await setUp();
  const push = (n: number) => put({ [`big/${n}`]: seededBytes(n, 2 ** 20) });
  let count = 0;
  while (count < 30 && (await codeOf(push(count))) === 'ok') count += 1;
  await expect(push(count)).rejects.toMatchObject(retryable);
  expect(await pullFirst()).toBe('still here');

  await put({ 'big/0': null, 'big/1': null, 'big/2': null });
  await call(purgeTrash, { body: { path: 'big' } });
  await cleanUpAfter(4);
  await push(count);
  expect(await verifyHub(rig.hub)).toMatchObject({ ok: true, versions: count - 1 });
});

test('with no byte left for the database either, reads go on, and pushes resume when there is room', async () => {
  const { rig, put, texts, dataDir, pullFirst } = await setUp();
  const filler = join(dataDir, 'filler');
  expect(() => writeFileSync(filler, Buffer.alloc(diskBytes))).toThrow('ENOSPC');
  await expect(put({ more: 'bytes' })).rejects.toMatchObject(retryable);
  let count = 0;
  while (count < 1000 && (await codeOf(put({ [`empty-${count}`]: '' }))) === 'ok') count += 1;
  await expect(put({ empty: '' })).rejects.toMatchObject(retryable);

  await rig.clock.advance(hourMs); // The hub now wants to note that the token was used.
  expect(await texts()).toMatchObject({ first: 'still here' });
  expect(await pullFirst()).toBe('still here');

  rmSync(filler);
  await put({ more: 'bytes' });
  expect(await verifyHub(rig.hub)).toMatchObject({ ok: true, versions: count + 2 });
});
