import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { hourMs, minuteMs } from '../../src/base/clock.ts';
import { approveNode, listNodes, revokeNode } from '../../src/protocol/api/caches.ts';
import { cacheEnv, startTestCache } from '../support/cache.ts';
import { listen } from '../support/company-network.ts';
import { examineCache, troubles } from '../support/doctor.ts';
import { setOrg } from '../support/fleet.ts';
import { startTestHub } from '../support/hub.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { setAsOperator } from '../support/operator.ts';
import { scratchFolder } from '../support/scratch.ts';
import { enrollment } from '../support/seed-file.ts';

const examine = (cache) => examineCache(cache.env, { status: cache.status(), clock: cache.clock });

test('before its first start a cache passes, and the doctor neither announces nor makes its folder', async () => {
  const hub = await startTestHub();
  const env = await cacheEnv(hub, { env: { SERVICE_DATA_DIR: join(scratchFolder(), 'data') } });
  const checks = await examineCache(env, hub);
  expect(troubles(checks)).toEqual([]);
  expect([checks.credential.status, checks['cloud-storage path'].status]).toEqual(['pass', 'pass']);
  expect(existsSync(env.SERVICE_DATA_DIR!)).toBe(false);
  expect(await hub.owner.client.call(listNodes)).toMatchObject([{ lastAnnounceAt: null }]);
});

test('awaiting approval, a plan without caches and a revocation each fail with their command', async () => {
  const hub = await startTestHub();
  await setOrg(hub, 'approve-nodes', 'true');
  const cache = await startTestCache(hub, { name: 'london', ready: false });
  await expect.poll(() => cache.status().hub.state).toBe('awaiting_approval');
  const waiting = await examine(cache);
  expect(troubles(waiting)).toEqual(['awaiting approval: fail']);
  expect(waiting['awaiting approval'].fix).toContain('office-cache nodes approve london');

  await hub.owner.client.call(approveNode, { params: { node: 'london' }, body: {} });
  await setAsOperator(hub, 'seed-nodes', 'false');
  expect(troubles(await examine(cache))).toEqual(['plan: fail']);

  await hub.owner.client.call(revokeNode, { params: { node: 'london' } });
  const revoked = await examine(cache);
  expect(troubles(revoked)).toEqual(['credential: fail']);
  expect(revoked.credential.fix).toContain('office-cache nodes re-enroll london');
});

test("the credential fails with another hub's key, or without the folder that it is bound to", async () => {
  const hub = await startTestHub();
  const cache = await startTestCache(hub);
  await cache.stop();
  const credentialWith = async (changes) =>
    (await examineCache({ ...cache.env, ...changes }, hub)).credential;
  expect(await credentialWith({})).toMatchObject({ status: 'pass' });
  expect(await credentialWith({ SERVICE_HUB_KEY: enrollment.SERVICE_HUB_KEY })).toMatchObject({
    status: 'fail',
    detail: expect.stringContaining('SERVICE_HUB_KEY'),
  });
  const unmounted = { SERVICE_DATA_DIR: scratchFolder(), SERVICE_REQUIRE_DATA_DIR: 'true' };
  expect(troubles(await examineCache({ ...cache.env, ...unmounted }, hub))).toEqual([
    'data volume: fail',
    'credential: fail',
  ]);
});

test("the hub's broken storage fails deep health and the storage path, and a stopped hub all that need it", async () => {
  const hub = await startTestHub();
  const env = await cacheEnv(hub);
  rmSync(join(hub.settings.dataDir, 'blobs'), { recursive: true, force: true });
  writeFileSync(join(hub.settings.dataDir, 'blobs'), 'a file where the folder should be');
  const degraded = await examineCache(env, hub);
  expect(troubles(degraded)).toEqual(['hub deep health: fail', 'cloud-storage path: fail']);
  expect(degraded['hub deep health'].detail).toContain('storage');
  await hub.stop();
  expect(troubles(await examineCache(env, hub))).toEqual([
    'hub https /health: fail',
    'hub deep health: fail',
    'credential: fail',
  ]);
});

test.each([
  [hourMs, '3,600 s ahead of'],
  [-2 * minuteMs, '120 s behind'],
])('a clock that is %i ms off warns', async (offsetMs, words) => {
  const hub = await startTestHub();
  const checks = await examineCache(await cacheEnv(hub), {
    clock: new ManualClock(hub.clock.now() + offsetMs),
  });
  expect(checks['clock offset']).toMatchObject({ status: 'warn', detail: expect.stringContaining(words) });
});

test('each port in use names its setting, and a cap beyond the disk warns', async () => {
  const hub = await startTestHub();
  const udp = createSocket('udp4').bind(0, '127.0.0.1');
  onTestFinished(() => void udp.close());
  await once(udp, 'listening');
  const env = {
    SERVICE_LISTEN: `127.0.0.1:${udp.address().port}`,
    SERVICE_METRICS_PORT: `127.0.0.1:${await listen(createServer())}`,
    SERVICE_CACHE_SIZE: '900TB',
  };
  const checks = await examineCache(await cacheEnv(hub, { env }), hub);
  expect(troubles(checks)).toEqual(['free space: warn', 'ports: fail']);
  expect(checks.ports.detail).toMatch(
    /UDP \S+ of SERVICE_LISTEN, is in use.*SERVICE_METRICS_PORT, is in use/,
  );
});

test('the cache checks itself now and then, and the hub lists what it finds until that is mended', async () => {
  const hub = await startTestHub();
  const clock = new ManualClock(hub.clock.now() + hourMs);
  const cache = await startTestCache(hub, { clock });
  const listedAfter = async (ms) => {
    await clock.advance(ms);
    return troubles((await hub.owner.client.call(listNodes))[0]!.findings);
  };
  await clock.advance(10_000);
  await expect.poll(() => listedAfter(0)).toEqual(['clock offset: warn']);
  expect(troubles(cache.status().findings)).toEqual(['clock offset: warn']);

  clock.setWallTime(hub.clock.now() - 15 * minuteMs);
  await clock.advance(15 * minuteMs);
  await expect.poll(() => listedAfter(0)).toEqual([]);
});
