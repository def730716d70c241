import * as fc from 'fast-check';
import { CID } from 'multiformats/cid';
import { base16 } from 'multiformats/bases/base16';
import { sha256 } from 'multiformats/hashes/sha2';
import { expect, test } from 'vitest';
import { blockIdOf } from '../../src/protocol/block.ts';
import { buildContent, emptyContent, parseManifest, walkContent } from '../../src/protocol/manifest.ts';
import { Refusal } from '../../src/protocol/refusal.ts';

const partsOf = (sizes: number[]) =>
  sizes.map((size, index) => ({ root: blockIdOf(Buffer.from(String(index))), size, depth: 0 }));

test('a block id is the raw SHA-256 CIDv1 of its bytes', async () => {
  const bytes = Buffer.from('drawing');
  expect(blockIdOf(bytes)).toBe(CID.createV1(0x55, await sha256.digest(bytes)).toString(base16));
});

test('an empty file and a file of one block need no manifest', () => {
  expect(buildContent([])).toEqual({ content: emptyContent, manifests: [] });
  expect(buildContent(partsOf([7]))).toEqual({ content: partsOf([7])[0], manifests: [] });
});

test('walking nested manifests gives back the data blocks in order', async () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 2 ** 20 }), { maxLength: 64, size: 'max' });
  await fc.assert(
    fc.asyncProperty(sizes, async (blockSizes) => {
      const { content, manifests } = buildContent(partsOf(blockSizes), 4);
      const read = async (id) => manifests.find((manifest) => manifest.id === id)!.bytes;
      const walked = await Array.fromAsync(walkContent(content, read));
      expect(walked.filter((part) => part.depth === 0)).toEqual(partsOf(blockSizes));
      expect(walked.filter((part) => part.depth > 0)).toHaveLength(manifests.length);
    }),
    { seed: 1 },
  );
});

test('a damaged manifest is refused, or else still adds up to the size of its file', async () => {
  const { content, manifests } = buildContent(partsOf([10, 20, 30]));
  const { bytes } = manifests[0]!;
  await fc.assert(
    fc.property(fc.nat(bytes.length - 1), fc.nat(255), fc.nat(40), (offset, value, cut) => {
      const damaged = Buffer.from(bytes).fill(value, offset, offset + 1);
      let parts;
      try {
        parts = parseManifest(content, damaged.subarray(0, cut % 2 ? -cut : undefined));
      } catch (error) {
        expect(error).toBeInstanceOf(Refusal);
        return;
      }
      expect(parts.map((part) => part.size)).toEqual([10, 20, 30]);
    }),
    { seed: 2, numRuns: 2000 },
  );
});

test('a manifest of a newer format asks for an upgrade', () => {
  const { content, manifests } = buildContent(partsOf([1, 2]));
  expect(() => parseManifest(content, manifests[0]!.bytes.fill(2, 3, 4))).toThrow(/format 2\. Upgrade/);
});

test('any bytes after a good header are refused, or are parts of a possible size that add up', async () => {
  const part = fc.tuple(
    fc.uint8Array({ minLength: 32, maxLength: 32 }),
    fc.oneof(fc.nat(2 ** 20 + 2), fc.nat(2 ** 48 - 1)),
  );
  const outcomes = { parsed: 0, refused: 0 };
  await fc.assert(
    fc.property(
      fc.array(part, { maxLength: 3 }),
      fc.nat(3),
      fc.nat(1),
      fc.uint8Array({ maxLength: 1 }),
      (list, depth, error, tail) => {
        const entries = list.flatMap(([digest, size]) => [
          digest,
          Buffer.from(size.toString(16).padStart(12, '0'), 'hex'),
        ]);
        const bytes = Buffer.concat([Buffer.from('OCM'), Buffer.of(1, depth), ...entries, tail]);
        const sizes = list.map(([, size]) => size);
        const content = { root: blockIdOf(bytes), depth, size: sizes.reduce((a, b) => a + b, error) };
        const possible =
          sizes.length > 0 && sizes.every((size) => size > 0 && (depth > 1 || size <= 2 ** 20));
        if (possible && depth > 0 && error === 0 && tail.length === 0) {
          expect(parseManifest(content, bytes)).toMatchObject(
            sizes.map((size) => ({ size, depth: depth - 1 })),
          );
          outcomes.parsed += 1;
        } else {
          expect(() => parseManifest(content, bytes)).toThrow(Refusal);
          outcomes.refused += 1;
        }
      },
    ),
    { seed: 3, numRuns: 1000 },
  );
  expect(Math.min(outcomes.parsed, outcomes.refused)).toBeGreaterThan(50);
});
