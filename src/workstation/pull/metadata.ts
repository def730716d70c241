import { chmodSync, lstatSync, utimesSync, type Stats } from 'node:fs';
import type { FileSystemRules } from '../folder/name-rules.ts';

export interface Metadata {
  mtimeMs: number;
  executable: boolean;
  /** The permissions of the file that this one replaces, which it keeps. */
  mode?: number;
}

/** A time as `utimes` takes it. Half a microsecond keeps rounding from landing in the millisecond before. */
export function fileTime(ms: number): number | Date {
  return ms < 0 ? new Date(ms) : (ms + 0.0005) / 1000;
}

/** Makes a file executable by whoever may read it, or by nobody. */
export function withExecutable(mode: number, executable: boolean): number {
  return executable ? (mode & 0o777) | ((mode & 0o444) >> 2) : mode & 0o666;
}

export function applyMetadata(
  location: string,
  { mtimeMs, executable, mode }: Metadata,
  rules: FileSystemRules,
): Stats {
  utimesSync(location, new Date(), fileTime(mtimeMs));
  if (rules.keepsExecutableBit)
    chmodSync(location, withExecutable(mode ?? lstatSync(location).mode, executable));
  return lstatSync(location);
}
