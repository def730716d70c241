import { maxChangesPerCommit } from '../../protocol/entries.ts';
import type { PendingCommit } from '../files/guards.ts';

/** A push, as the detector sees it. The window is the time after `since`. */
export interface Watched extends PendingCommit {
  machine: string;
  now: number;
  since: number;
}

/** Whether its push probably has more commits. One short of the limit, because a move is never split. */
export function isFull({ changes }: PendingCommit): boolean {
  return changes.length >= maxChangesPerCommit - 1;
}
