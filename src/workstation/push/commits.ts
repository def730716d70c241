import { randomUUID } from 'node:crypto';
import { createCommit } from '../../protocol/api/files.ts';
import { maxChangesPerCommit, type Change } from '../../protocol/entries.ts';
import { byPath } from '../folder/paths.ts';
import { identityOf, type FolderState, type Synced } from '../folder/state.ts';
import type { Line } from '../line/line.ts';

/**
 * Splits changes into commits, each valid after those before it. The two halves of a move stay together,
 * because only then can the hub tell it from a deletion and an overwrite.
 */
export function splitIntoCommits(
  changes: readonly Change[],
  syncedAt: (path: string) => Synced | undefined,
  limit = maxChangesPerCommit,
): Change[][] {
  const sorted = changes.toSorted(byPath);
  const deletions = sorted.filter(({ kind }) => kind === 'deleted');
  const leaving = Map.groupBy(
    deletions.filter(({ path }) => syncedAt(path)?.kind === 'file'),
    ({ path }) => identityOf(syncedAt(path)!),
  );
  const moves: Change[][] = [];
  const writes: Change[] = [];
  for (const file of sorted.filter(({ kind }) => kind === 'file')) {
    // A file that takes a folder's place must wait until that folder has been emptied.
    const source = syncedAt(file.path)?.kind === 'folder' ? undefined : leaving.get(identityOf(file))?.pop();
    if (source) moves.push([source, file]);
    else writes.push(file);
  }
  const rest = [
    ...Array.from(leaving.values()).flat(),
    ...deletions.filter(({ path }) => syncedAt(path)?.kind !== 'file').reverse(),
    ...writes,
  ];
  const alone = (change: Change): Change[] => [change];
  const commits: Change[][] = [];
  for (const group of [
    ...sorted.filter(({ kind }) => kind === 'folder').map(alone),
    ...moves,
    ...rest.map(alone),
  ]) {
    const last = commits.at(-1);
    if (last && last.length + group.length <= limit) last.push(...group);
    else commits.push(group);
  }
  return commits;
}

export interface Commits {
  changes: readonly Change[];
  /** Those of the files. */
  stamps: Map<string, string>;
  message?: string;
  onLanded?: (commit: readonly Change[]) => void;
}

/** Commits changes whose blocks the hub has, and records them as agreed. */
export async function commitChanges(
  state: FolderState,
  line: Line,
  { changes, stamps, message, onLanded }: Commits,
): Promise<void> {
  const commits = splitIntoCommits(changes, (path) => state.at(path).synced);
  for (const commit of commits) {
    const head = state.head!;
    for (const change of commit) state.update(change.path, { sending: identityOf(change) });
    await state.save();
    const body = {
      id: randomUUID(),
      epoch: head.epoch,
      changes: commit,
      message: commit === commits.at(-1) ? message : undefined,
    };
    const { sequence } = await line.account.hub.call(createCommit, {
      ...line.request,
      body,
      idleMs: 120_000,
    });
    for (const { base: _base, ...entry } of commit)
      state.agree({ ...entry, version: sequence }, stamps.get(entry.path));
    state.head = { ...head, sequence };
    onLanded?.(commit);
  }
  await state.save();
}
