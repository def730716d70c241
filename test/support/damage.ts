import {
  closeSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { seededBytes } from './scratch.ts';

export function overwrite(file: string, position: number, bytes: Buffer) {
  const descriptor = openSync(file, 'r+');
  writeSync(descriptor, bytes, 0, bytes.length, Math.floor(position));
  closeSync(descriptor);
}

/** Damage as a disk does it, with no trace on the file's time. */
export function silently(file: string, damage: (file: string) => void) {
  const { atime, mtime } = statSync(file);
  damage(file);
  utimesSync(file, atime, mtime);
}

/** Flips one bit inside the first block of the file's nth pack of large blocks. */
export function flipBitInBlock(file: string, nth = 0) {
  const bytes = readFileSync(file);
  const packs = [];
  for (let page = 0; page < bytes.length; page += 4096) {
    if (bytes.toString('latin1', page + 24, page + 32) === '\0ocpack1') packs.push(page);
  }
  const position = packs[nth]! + 2000;
  overwrite(file, position, Buffer.of(bytes[position]! ^ 1));
}

const sizeOf = (file: string) => statSync(file).size;

export const damages: Record<string, (file: string) => void> = {
  'cut in half': (file) => truncateSync(file, Math.floor(sizeOf(file) / 2)),
  'cut to 100 bytes': (file) => truncateSync(file, 100),
  emptied: (file) => truncateSync(file),
  zeroed: (file) => overwrite(file, 0, Buffer.alloc(sizeOf(file))),
  'replaced by garbage': (file) => writeFileSync(file, seededBytes('garbage', sizeOf(file))),
  'overwritten at its start': (file) => overwrite(file, 0, seededBytes('start', 64 * 1024)),
  'overwritten after its header': (file) => overwrite(file, 8192, seededBytes('tree', sizeOf(file) / 4)),
  'overwritten in the middle': (file) => overwrite(file, sizeOf(file) / 2, seededBytes('middle', 100_000)),
  deleted: (file) => rmSync(file),
};
