import { expect, test } from 'vitest';
import { inBatches } from '../../src/base/lists.ts';
import { folderBytes, hitShare, idsOf, KiB, makeBlocks, MiB, putAll, startStore } from '../support/store.ts';

const pin = { id: 'pin', projectId: 'p' };
const scan = (store, seed = 'scan') => putAll(store, makeBlocks(seed, 600, 64 * KiB), 'other');
const held = async (store, blocks) => (await store.has('p', idsOf(blocks))).filter(Boolean).length;

async function startPinned(blocks) {
  const started = await startStore(16 * MiB);
  await started.store.pins.keepOnly([pin]);
  const pass = started.store.pins.begin(pin.id);
  expect(await started.store.put('p', blocks, pass)).toBe('stored');
  pass.finish();
  return { ...started, pass };
}

test('pinned blocks stay through a scan, whether they were held already or put for the pin', async () => {
  const { store } = await startStore(16 * MiB);
  const blocks = makeBlocks('a', 200, 64 * KiB);
  const pinned = blocks.filter((_, index) => index % 2 === 0);
  await putAll(store, blocks.slice(0, 100));
  await store.pins.keepOnly([pin]);
  const pass = store.pins.begin(pin.id);
  expect(await pass.add(idsOf(pinned))).toEqual({ missing: idsOf(pinned.slice(50)), overBudget: false });
  await store.put('p', pinned.slice(50), pass);
  pass.finish();
  await scan(store);
  expect([await held(store, blocks), await hitShare(store, pinned)]).toEqual([100, 1]);
  expect([pass.bytesHeld, store.stats().pinnedBytes]).toEqual([6400 * KiB, 6400 * KiB]);
});

test('pinned blocks stay after a restart, before the pin has been walked again', async () => {
  const blocks = makeBlocks('a', 150, 64 * KiB);
  const { store } = await (await startPinned(blocks)).restart();
  await scan(store);
  expect(await hitShare(store, blocks)).toBe(1);
});

test('a new pass releases the old blocks only when it finishes, and unpinning releases the rest', async () => {
  const blocks = makeBlocks('a', 100, 64 * KiB);
  const { store } = await startPinned(blocks);
  const pass = store.pins.begin(pin.id);
  await pass.add(idsOf(blocks.slice(50)));
  await scan(store, 'first');
  expect(await held(store, blocks)).toBe(100);
  pass.finish();
  await scan(store, 'second');
  expect(await held(store, blocks.slice(50))).toBe(50);
  expect(await held(store, blocks.slice(0, 50))).toBeLessThan(2);
  await store.pins.keepOnly([]);
  await scan(store, 'third');
  expect(await held(store, blocks)).toBe(0);
});

test('a pin beyond the cap is told so, keeps what fits, and leaves room for readers', async () => {
  const { store, pass } = await startPinned([]);
  const blocks = makeBlocks('a', 400, 64 * KiB);
  const results = await Promise.all([...inBatches(blocks, 50)].map((batch) => store.put('p', batch, pass)));
  expect(results).toEqual([...Array(4).fill('stored'), ...Array(4).fill('over_pin_budget')]);
  expect(store.stats().evictions).toBe(0);

  await putAll(store, blocks.slice(-5));
  expect((await pass.add(idsOf(blocks.slice(-5)))).overBudget).toBe(true);
  await scan(store);
  expect(await held(store, blocks.slice(0, 200))).toBe(200);
  expect(store.stats().cachingPaused).toBeNull();
});

test('a cap lowered beneath the pins still holds, and says that pinned blocks went', async () => {
  const blocks = makeBlocks('a', 190, 64 * KiB);
  const { path, stop } = await startPinned(blocks);
  await stop();
  let losses = 0;
  const { store } = await startStore(8 * MiB, { path, onBlocksLost: () => losses++ });
  expect(folderBytes(path)).toBeLessThan(8.8 * MiB);
  expect(await held(store, blocks.slice(0, 90))).toBe(90);
  expect(losses).toBeGreaterThan(0);
});

test('blocks pinned while their segments are being retired are either kept or reported missing', async () => {
  const { store, pass } = await startPinned([]);
  const blocks = makeBlocks('a', 2400, 4 * KiB);
  await putAll(store, blocks);
  const scanned = scan(store);
  const missing = [];
  for (const batch of inBatches(blocks, 40)) missing.push(...(await pass.add(idsOf(batch))).missing);
  await scanned;
  expect(await held(store, blocks)).toBe(blocks.length - missing.length);
  expect(pass.bytesHeld).toBe((blocks.length - missing.length) * 4 * KiB);
});

test('a dropped block leaves its pin', async () => {
  const blocks = makeBlocks('a', 10, 64 * KiB);
  const { store, pass } = await startPinned(blocks);
  await store.drop('p', idsOf(blocks.slice(0, 6)));
  await store.settled();
  expect(pass.bytesHeld).toBe(256 * KiB);
});
