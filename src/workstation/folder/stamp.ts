import type { Stats } from 'node:fs';

/** Changes whenever the file does, as far as the file system's clock can tell. */
export function stampOf({ size, mtimeMs, ctimeMs, ino }: Stats): string {
  return `${size} ${mtimeMs} ${ctimeMs} ${ino}`;
}

/**
 * How long until another write is sure to change the stamp. File times move in ticks: up to 16 ms on most
 * systems, and 2 s on FAT. They come from the real clock, so this does too.
 */
export function msUntilSettled({ mtimeMs, ctimeMs }: Stats): number {
  const tickMs = mtimeMs % 1000 === 0 && ctimeMs % 10 === 0 ? 2020 : 20;
  const ageMs = Date.now() - mtimeMs;
  return Math.abs(ageMs) < tickMs ? tickMs - ageMs : 0;
}

/** A stamp to keep for a file that was just written, unless an edit could still go unnoticed under it. */
export function settledStampOf(stats: Stats): string | undefined {
  return msUntilSettled(stats) === 0 ? stampOf(stats) : undefined;
}

export function isExecutable({ mode }: Stats): boolean {
  return (mode & 0o100) !== 0;
}
