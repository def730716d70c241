import { expect, onTestFinished, test } from 'vitest';
import { Crowd } from '../../src/lan/lanes/crowd.ts';
import { dialQuic } from '../../src/lan/lanes/quic-dial.ts';
import { listenQuic } from '../../src/lan/lanes/quic-listen.ts';
import { quicReads } from '../../src/lan/lanes/quic-native.ts';
import type { Wire } from '../../src/lan/lanes/wire.ts';
import { createIdentity } from '../../src/protocol/identity.ts';
import { freePorts } from '../support/free-ports.ts';
import { mib } from './rig.ts';

/** Sends 3 MiB each way, and gives the longest chunk that each end was handed. */
async function longestChunks() {
  const address = { host: '127.0.0.1', port: (await freePorts(1))[0]! };
  const accepted = Promise.withResolvers<Wire>();
  const listener = await listenQuic(createIdentity(), address, new Crowd(), accepted.resolve);
  onTestFinished(() => listener.stop());
  const dialled = await dialQuic(createIdentity(), address, new AbortController().signal);
  onTestFinished(() => dialled.close());

  const wires = [dialled, await accepted.promise];
  const ends = wires.map((wire) => {
    const end = { bytes: 0, longest: 0 };
    const onData = ({ length }) =>
      Object.assign(end, { bytes: end.bytes + length, longest: Math.max(end.longest, length) });
    wire.start(onData, () => {});
    return end;
  });
  for (const wire of wires) wire.write(Buffer.alloc(3 * mib), () => {});
  await expect.poll(() => ends.map(({ bytes }) => bytes)).toEqual([3 * mib, 3 * mib]);
  return ends.map(({ longest }) => longest);
}

test('both ends of a QUIC stream read more at a time than the library asks for', async () => {
  expect(Math.min(...(await longestChunks()))).toBeGreaterThan(4096);
});

test('left to itself the library reads 4 KiB at a time, so the widening is still needed', async () => {
  quicReads.wide = false;
  onTestFinished(() => void (quicReads.wide = true));
  expect(await longestChunks()).toEqual([4096, 4096]);
});
