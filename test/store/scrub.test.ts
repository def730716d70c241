import { expect, test } from 'vitest';
import { dayMs, hourMs, minuteMs, secondMs } from '../../src/base/clock.ts';
import { flipBitInBlock, silently } from '../support/damage.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { blockFiles, hitShare, KiB, makeBlocks, MiB, putAll, startStore } from '../support/store.ts';

test('verify finds a block that nobody reads, has it fetched again, and ignores the hours', async () => {
  const blocks = makeBlocks('a', 60, 64 * KiB);
  const refetched = [];
  const clock = new ManualClock();
  const { store, path, restart } = await startStore(32 * MiB, {
    clock,
    scrubHours: () => false,
    async onDamagedBlock(projectId, id) {
      refetched.push(id);
      await store.put(
        projectId,
        blocks.filter((block) => block.id === id),
      );
    },
  });
  await putAll(store, blocks);
  silently(blockFiles(path)[0]!, flipBitInBlock);

  const [result, shared] = await Promise.all([store.verify(), store.verify()]);
  expect([result.damaged, shared]).toEqual([1, result]);
  expect(refetched).toHaveLength(1);
  expect([await hitShare(store, blocks), store.stats().repairs]).toEqual([1, 1]);
  const again = (await restart()).store;
  expect(again.stats().scrub).toMatchObject({ lastFinishedAt: clock.now(), lastDamaged: 1 });
  expect(await again.verify()).toEqual({ blocks: 60, bytes: 60 * 64 * KiB, damaged: 0, damagedFiles: 0 });
});

test('the weekly scrub keeps to its hours and its rate, and resumes after a restart', async () => {
  const clock = new ManualClock();
  const scrubHours = (nowMs) => new Date(nowMs).getUTCHours() < 6;
  const first = await startStore(128 * MiB, { clock, scrubHours });
  await putAll(first.store, makeBlocks('a', 48, MiB));
  await clock.advance(6 * dayMs + 13 * hourMs);
  await clock.advance(12 * hourMs);
  expect(first.store.stats().scrub).toMatchObject({ running: false, blocksChecked: 0, lastFinishedAt: null });

  await clock.advance(12 * hourMs);
  await expect.poll(() => first.store.stats().scrub.blocksChecked).toBe(33);
  await clock.advance(secondMs);
  expect(first.store.stats().scrub).toMatchObject({ running: true, blocksChecked: 33 });

  clock.setWallTime(clock.now() + 8 * hourMs);
  const { store } = await first.restart();
  expect(store.stats().scrub).toMatchObject({ running: false, blocksChecked: 33 });
  // The last 15 MiB need no rest. A scrub that began again would stop at 33 once more.
  await clock.advance(16 * hourMs + minuteMs);
  await expect.poll(() => store.stats().scrub.lastFinishedAt).toBe(clock.now());
});

test('a scrub is no hit: it keeps nothing from eviction', async () => {
  const { store } = await startStore(8 * MiB);
  const blocks = makeBlocks('a', 32, 64 * KiB);
  await putAll(store, blocks);
  await store.verify();
  await putAll(store, makeBlocks('b', 160, 64 * KiB));
  expect(await hitShare(store, blocks)).toBe(0);
});
