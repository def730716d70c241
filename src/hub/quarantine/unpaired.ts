import { inBatches } from '../../base/lists.ts';
import { maxChangesPerCommit } from '../../protocol/entries.ts';
import type { Db } from '../db/database.ts';
import type { PendingCommit } from '../files/guards.ts';
import { folderKey, parentOf, rowsPerStatement } from '../files/state.ts';
import type { FileAt } from './classify.ts';
import { stemOf, stemsIn } from './pairs.ts';
import type { Watched } from './watched.ts';

// The user's deletions in the window that no addition has been paired with yet.

type Unpaired = FileAt & { sequence: number };

const foldersAskedSingly = 20;

/** The sum keeps a query off the index by time, with which it would read all of the user's deletions. */
function unpaired(tx: Db, { actor, project, since }: Watched) {
  return tx
    .selectFrom('unpaired_deletions')
    .select(['path', 'root', 'sequence'])
    .where((row) => row.and({ user_id: actor.userId, project_id: project.id }))
    .where((row) => row(row('at', '+', 0), '>', since));
}

const folderOf = ({ project }: Watched, path: string): string => folderKey(project.id, parentOf(path));

/** In any project. Where there are none, this is all that a commit of new files pays. */
export async function hasUnpaired(tx: Db, { actor, since }: Watched): Promise<boolean> {
  const any = tx.selectFrom('unpaired_deletions').select('at').where('user_id', '=', actor.userId);
  return (await any.where('at', '>', since).limit(1).executeTakeFirst()) !== undefined;
}

async function unpairedWith(
  tx: Db,
  push: Watched,
  column: 'root' | 'stem',
  values: string[],
): Promise<Unpaired[]> {
  const rows = [];
  for (const batch of inBatches([...new Set(values)], rowsPerStatement))
    rows.push(await unpaired(tx, push).where(column, 'in', batch).limit(maxChangesPerCommit).execute());
  return rows.flat();
}

/** Those that had the content of one of `additions`. */
export function unpairedAlike(tx: Db, push: Watched, additions: FileAt[]): Promise<Unpaired[]> {
  return unpairedWith(
    tx,
    push,
    'root',
    additions.map(({ root }) => root),
  );
}

/** Those that one of `additions` could be named after. */
export function unpairedNamesakes(tx: Db, push: Watched, additions: FileAt[]): Promise<Unpaired[]> {
  return unpairedWith(
    tx,
    push,
    'stem',
    additions.flatMap(({ path }) => stemsIn(path)),
  );
}

/** From each folder that `additions` go to, enough for them all beside the paths that are `taken`. */
export async function unpairedBeside(
  tx: Db,
  push: Watched,
  additions: FileAt[],
  taken: Set<string>,
): Promise<Unpaired[]> {
  const wanted = Map.groupBy(additions, ({ path }) => folderOf(push, path));
  const spent = Map.groupBy(taken, (path) => folderOf(push, path));
  const rows = [];
  for (const folder of await worthAsking(tx, push, [...wanted.keys()])) {
    const count = wanted.get(folder)!.length + (spent.get(folder)?.length ?? 0);
    rows.push(await unpaired(tx, push).where('folder', '=', folder).limit(count).execute());
  }
  return rows.flat();
}

/** Finding the folders that have any reads all their deletions, which pays only if it saves many queries. */
async function worthAsking(tx: Db, push: Watched, folders: string[]): Promise<string[]> {
  if (folders.length <= foldersAskedSingly) return folders;
  const holding = unpaired(tx, push).clearSelect().select('folder').distinct();
  const rows = [];
  for (const batch of inBatches(folders, rowsPerStatement))
    rows.push(...(await holding.where('folder', 'in', batch).execute()));
  return rows.map(({ folder }) => folder);
}

/** Those from the commit `sequence` on. */
export function unpairedFrom(tx: Db, push: Watched, sequence: number, limit: number): Promise<Unpaired[]> {
  return unpaired(tx, push).where('sequence', '>=', sequence).orderBy('at', 'desc').limit(limit).execute();
}

export async function updateUnpaired(
  tx: Db,
  push: Watched,
  settled: string[],
  fresh: FileAt[],
): Promise<void> {
  const key = { user_id: push.actor.userId, project_id: push.project.id };
  for (const batch of inBatches([...settled, ...fresh.map(({ path }) => path)], rowsPerStatement)) {
    await tx
      .deleteFrom('unpaired_deletions')
      .where((row) => row.and(key))
      .where('path', 'in', batch)
      .execute();
  }
  const when = { sequence: push.sequence, at: push.now };
  for (const batch of inBatches(fresh, rowsPerStatement)) {
    const rows = batch.map(({ path, root }) => ({
      ...key,
      ...when,
      path,
      root,
      folder: folderOf(push, path),
      stem: stemOf(path),
    }));
    await tx.insertInto('unpaired_deletions').values(rows).execute();
  }
}

/** A file that the hub brings back has lost nothing, whoever deleted it. */
export async function forgetRestored(tx: Db, { project, changes }: PendingCommit): Promise<void> {
  const paths = changes.filter(({ before }) => !before).map(({ path }) => path);
  for (const batch of inBatches(paths, rowsPerStatement)) {
    await tx
      .deleteFrom('unpaired_deletions')
      .where('project_id', '=', project.id)
      .where('path', 'in', batch)
      .execute();
  }
}
