import { zstdCompressSync } from 'node:zlib';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { blockIdOf, maxBlockBytes } from '../../src/protocol/block.ts';
import { codecs, packBlock, readRecords, recordHeader, unpackBlock } from '../../src/protocol/block-batch.ts';
import { seededBytes } from '../support/scratch.ts';

const pack = (bytes: Buffer) => packBlock({ id: blockIdOf(bytes), bytes });

test('text is compressed and noise is not', async () => {
  expect((await pack(Buffer.alloc(100_000, 'floor plan '))).payload.length).toBeLessThan(1000);
  expect((await pack(seededBytes(1, 100_000))).codec).toBe(codecs.raw);
});

test('records read the same wherever the stream is split', async () => {
  const blocks = [seededBytes(1, 300), Buffer.alloc(5000, 'a'), seededBytes(2, 1)];
  const missing = { id: blockIdOf(Buffer.from('absent')), codec: codecs.missing, payload: Buffer.alloc(0) };
  const records = [...(await Promise.all(blocks.map(pack))), missing];
  const stream = Buffer.concat(records.flatMap((record) => [recordHeader(record), record.payload]));
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(stream.length)), async (points) => {
      const cuts = [0, ...points.toSorted((a, b) => a - b)];
      const read = await Array.fromAsync(
        readRecords(cuts.map((cut, index) => stream.subarray(cut, cuts[index + 1]))),
      );
      expect(read.map(unpackBlock)).toEqual([...blocks, undefined]);
    }),
    { seed: 4 },
  );
  await expect(Array.fromAsync(readRecords([stream.subarray(0, -1)]))).rejects.toMatchObject({
    code: 'bad_request',
  });
});

test('wrong bytes, and a payload that decodes past the block limit, are refused', () => {
  const bomb = Buffer.alloc(maxBlockBytes + 1);
  for (const record of [
    { id: blockIdOf(Buffer.from('a')), codec: codecs.raw, payload: Buffer.from('b') },
    { id: blockIdOf(bomb), codec: codecs.zstd, payload: zstdCompressSync(bomb) },
  ]) {
    expect(() => unpackBlock(record)).toThrow(expect.objectContaining({ code: 'cid_mismatch' }));
  }
});
