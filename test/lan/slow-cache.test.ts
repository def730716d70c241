import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import * as interfaces from '../../src/lan/discovery/interfaces.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { kib, lanes, makeBlocks, openOffice, pull, startServer, type TestBlock } from './rig.ts';

const blocks = makeBlocks(4, 256 * kib);

function leaveTheSubnet() {
  const offLink = vi.spyOn(interfaces, 'onLinkTest').mockReturnValue(() => false);
  onTestFinished(() => offLink.mockRestore());
}

/** An office whose one cache is on another subnet, behind a link that stalls inside the first block until `mend`. */
async function behindStallingLink() {
  leaveTheSubnet();
  const server = await startServer({ held: blocks });
  const mending = Promise.withResolvers<void>();
  const link = createServer((near) => {
    const far = connect(server.address).on('error', () => near.destroy());
    near.on('error', () => far.destroy()).pipe(far);
    far.on('data', (chunk) => {
      near.write(chunk);
      if (far.bytesRead < 64 * kib) return;
      far.pause();
      void mending.promise.then(() => far.resume());
    });
  });
  onTestFinished(() => void link.close());
  await once(link.listen(0, '127.0.0.1'), 'listening');
  const addresses = [{ host: '127.0.0.1', port: (link.address() as AddressInfo).port }];
  const office = await openOffice([{ listed: { ...server.listed, addresses } }]);
  return { office, mend: mending.resolve };
}

test('a busy workstation does not take a cache on the next subnet for a distant one', async () => {
  leaveTheSubnet();
  const server = await startServer({ held: blocks });
  const work = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 25), 1);
  onTestFinished(() => clearInterval(work));
  const office = await openOffice([server]);
  clearInterval(work);
  expect(await pull(office, blocks)).toEqual({ got: 4, left: 0 });
});

test('a slow cache on another subnet gives way to a faster hub, even for blocks that it was asked for', async () => {
  const { office } = await behindStallingLink();
  const fromHub = vi.fn(async (_wants: TestBlock[]) => []);
  expect(await office.fetch(blocks, () => expect.unreachable(), { fromHub })).toEqual([]);
  expect(fromHub.mock.calls.flat(2).map(({ id }) => id)).toEqual(blocks.map(({ id }) => id));
  await expect.poll(() => office.bypass?.reason).toBe('too_slow');
});

test('if the hub then fails, the slow cache is kept and gives each block once', async () => {
  const { office, mend } = await behindStallingLink();
  const got: string[] = [];
  const fromHub = async (wants: TestBlock[]) => (mend(), wants);
  expect(await office.fetch(blocks, ({ id }) => void got.push(id), { fromHub })).toEqual([]);
  expect(got.sort()).toEqual(blocks.map(({ id }) => id).sort());
  expect(office.bypass).toBeUndefined();
});

test.each(lanes)(
  'a cache that answers pings over %s but sends no block is left after a minute',
  async (lane) => {
    const clock = new ManualClock();
    const server = await startServer({ override: { read: () => new Promise(() => {}) } });
    const office = await openOffice([server], { lane, clock });
    let ended = false;
    const pulling = pull(office, blocks).finally(() => (ended = true));
    await expect.poll(() => clock.advance(500).then(() => ended), { interval: 10 }).toBe(true);
    expect(clock.monotonic()).toBeGreaterThanOrEqual(60_000);
    expect(await pulling).toEqual({ got: 0, left: 4 });
    expect(office.bypass).toEqual({ reason: 'too_slow', detail: 'attic sent no block for a minute.' });
  },
);
