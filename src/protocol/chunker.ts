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
  const usual = Math.min(end, usualBlockBytes);
  let fingerprint = 0;
  let index = minBlockBytes;
  while (index < usual) {
    fingerprint = ((fingerprint << 1) + gear[bytes[index++]!]!) | 0;
    if ((fingerprint & strictMask) === 0) return index;
  }
  while (index < end) {
    fingerprint = ((fingerprint << 1) + gear[bytes[index++]!]!) | 0;
    if ((fingerprint & looseMask) === 0) return index;
  }
  return end;
}
