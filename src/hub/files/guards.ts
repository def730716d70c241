import type { Operation } from '../../protocol/api/history.ts';
import type { Entry } from '../../protocol/entries.ts';
import type { Actor } from '../accounts/actor.ts';
import type { Hub } from '../core/hub.ts';
import type { Db, Tables } from '../db/database.ts';
import { requireRoom } from './limits.ts';
import { requireUnarchived } from './projects.ts';
import type { State } from './state.ts';

export interface PathChange {
  path: string;
  /** Undefined when nothing was at the path. */
  before: Entry | undefined;
  after: State;
}

/** A commit that is about to be written. */
export interface PendingCommit {
  actor: Actor;
  /** As it is before the commit. */
  project: Tables['projects'];
  sequence: number;
  operation: Operation;
  /** Only the paths that really change. */
  changes: readonly PathChange[];
}

/**
 * Runs inside the transaction of every change to entries, before anything is written, and after any other change
 * to the organization. Throwing a `Refusal` here refuses the whole commit.
 */
export async function guardCommit(hub: Hub, tx: Db, commit: PendingCommit): Promise<void> {
  const { project, operation, changes } = commit;
  requireUnarchived(project);
  if (operation === 'push') await requireRoom(hub, tx, project, countAdditions(changes));
}

/** The files and versions that a push adds. A rename, which arrives as a deletion and an addition, adds none. */
function countAdditions(changes: readonly PathChange[]): number {
  const keyOf = (state: State): string => (state.kind === 'file' ? state.content.root : state.kind);
  const leaving = new Map<string, number>();
  for (const { before, after } of changes) {
    if (before && after.kind === 'deleted') leaving.set(keyOf(before), (leaving.get(keyOf(before)) ?? 0) + 1);
  }
  let additions = 0;
  for (const { after } of changes) {
    if (after.kind === 'deleted') continue;
    const left = leaving.get(keyOf(after)) ?? 0;
    if (left > 0) leaving.set(keyOf(after), left - 1);
    else additions += 1;
  }
  return additions;
}
