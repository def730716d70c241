import { maxChangesPerCommit } from '../../protocol/entries.ts';
import type { PendingCommit } from '../files/guards.ts';

/** A push, as the detector sees it. The window is the time after `since`. */
export interface Watched extends PendingCommit {
  machine: string;
  now: number;
  since: number;
}

/** Whether a commit of `size` probably has more of its push to come. One short of the limit, as a move is never split. */
export function isFullAt(size: number): boolean {
  return size >= maxChangesPerCommit - 1;
}

export function isFull({ changes }: PendingCommit): boolean {
  return isFullAt(changes.length);
}
