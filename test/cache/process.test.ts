import { expect, test } from 'vitest';
import { startCacheProcess } from '../support/cache.ts';
import { addProject, putFiles } from '../support/files.ts';
import { startTestHub } from '../support/hub.ts';
import { kib, passFor, read, seededFiles, startOffice } from './rig.ts';

test('smoke', async () => {
  const hub = await startTestHub();
  await addProject(hub.owner.client);
  const { blocks } = await putFiles(hub.owner.client, 'film', seededFiles('shot', 20, 100 * kib));
  const cache = await startCacheProcess(hub);
  expect(await read(await passFor(hub, hub.owner), blocks, 'quic')).toBe(20);
  expect(await cache.stop()).toMatchObject({ exitCode: 0 });
});
test('pin', async () => {
  const { pin, pins, pass, blocks } = await startOffice();
  await pin();
  await expect.poll(pins).toMatchObject([{ state: 'ready' }]);
  expect(await read(pass, blocks)).toBe(20);
});
