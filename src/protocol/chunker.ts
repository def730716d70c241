import { hash } from 'node:crypto';
import { maxBlockBytes } from './block.ts';

// FastCDC. The table, sizes and masks are part of the format: with others, no block of a file would be shared
// with its earlier versions.

const minBlockBytes = 256 * 1024;
const usualBlockBytes = 512 * 1024;
/** A cut is rarer before the usual size and likelier after it, which narrows the spread of sizes. */
const strictMask = -1 << (32 - 19);
const looseMask = -1 << (32 - 17);

const gear = Int32Array.from({ length: 256 }, (_zero, byte) =>
  hash('sha256', `office-cache gear ${byte}`, 'buffer').readInt32BE(),
);

/** The length of the first block of `bytes`, which must hold `maxBlockBytes` or else the whole rest of the file. */
export function firstBlockLength(bytes: Uint8Array): number {
  const end = Math.min(bytes.length, maxBlockBytes);
  const words = new DataView(bytes.buffer, bytes.byteOffset, end);
  const table = gear;
  let print = 0;
  let index = minBlockBytes;
  for (const [stop, mask] of [
    [Math.min(end, usualBlockBytes), strictMask],
    [end, looseMask],
  ] as const) {
    // Four bytes a step run twice as fast as one. No cut falls in the odd bytes at the end of a file.
    for (; index + 4 <= stop; index += 4) {
      const word = words.getInt32(index, true);
      if (((print = ((print << 1) + table[word & 255]!) | 0) & mask) === 0) return index + 1;
      if (((print = ((print << 1) + table[(word >>> 8) & 255]!) | 0) & mask) === 0) return index + 2;
      if (((print = ((print << 1) + table[(word >>> 16) & 255]!) | 0) & mask) === 0) return index + 3;
      if (((print = ((print << 1) + table[word >>> 24]!) | 0) & mask) === 0) return index + 4;
    }
  }
  return end;
}
