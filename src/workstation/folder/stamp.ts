import type { Stats } from 'node:fs';

/** The part of a file's stats that shows a change. */
export type Marks = Pick<Stats, 'size' | 'mtimeMs' | 'ctimeMs' | 'ino'>;

/** For keeping: a third of the memory of the whole stats. */
export function marksOf({ size, mtimeMs, ctimeMs, ino }: Stats): Marks {
  return { size, mtimeMs, ctimeMs, ino };
}

/** Changes whenever the file does, as far as the file system's clock can tell. */
export function stampOf({ size, mtimeMs, ctimeMs, ino }: Marks): string {
  // A template would keep its seven parts, and a folder's state holds a stamp for every file.
  return [size, mtimeMs, ctimeMs, ino].join(' ');
}

/**
 * How long until another write is sure to change the stamp. File times move in ticks: up to 16 ms on most
 * systems, and 2 s on FAT. They come from the real clock, so this does too.
 */
export function msUntilSettled({ mtimeMs, ctimeMs }: Marks): number {
  const tickMs = mtimeMs % 1000 === 0 && ctimeMs % 10 === 0 ? 2020 : 20;
  const ageMs = Date.now() - mtimeMs;
  return Math.abs(ageMs) < tickMs ? tickMs - ageMs : 0;
}

/** A stamp to keep for a file that was just written, unless an edit could still go unnoticed under it. */
export function settledStampOf(stats: Marks): string | undefined {
  return msUntilSettled(stats) === 0 ? stampOf(stats) : undefined;
}

export function isExecutable({ mode }: Stats): boolean {
  return (mode & 0o100) !== 0;
}
