import { inBatches } from '../../base/lists.ts';
import { maxChangesPerCommit } from '../../protocol/entries.ts';
import type { Db } from '../db/database.ts';
import type { PendingCommit } from '../files/guards.ts';
import { rowsPerStatement } from '../files/state.ts';
import { readVersionsWhere } from '../files/versions.ts';
import { claimsOn, classify, pairByName, stemOf, stemsIn, type FileAt } from './classify.ts';

/** A push, as the detector sees it. The window is the time after `since`. */
export interface Watched extends PendingCommit {
  machine: string;
  now: number;
  since: number;
}

/** `root` is the new content, or empty for a deletion. `sequence` is the first commit that had a part in it. */
export type Overwrite = FileAt & { sequence: number };

/** How far back a deletion looks for the file that took its place. */
const commitsLookedBack = 500;
const versionsLookedBack = 2000;

/** Whether its push probably has more commits. One short of the limit, because a move is never split. */
export function isFull({ changes }: PendingCommit): boolean {
  return changes.length >= maxChangesPerCommit - 1;
}

/**
 * The entries that a push overwrites. A deletion is one if different content arrives in its place: under any new
 * name in the same push, or in another push within the window under a name made from the old one.
 */
export async function findOverwrites(tx: Db, push: Watched): Promise<Overwrite[]> {
  const { sequence } = push;
  const { overwritten, deleted, added } = classify(push.changes);
  const overwrites = overwritten.map((file) => ({ ...file, sequence }));
  const replaced = (path: string, first: number): void =>
    void overwrites.push({ path, root: '', sequence: first });
  const gone = new Set(deleted);
  const come = new Set(added);

  for (const [deletion, addition] of pairByName(gone, come)) {
    gone.delete(deletion);
    come.delete(addition);
    replaced(deletion.path, sequence);
  }

  const settled: string[] = [];
  for (const [deletion, addition] of pairByName(await readUnpaired(tx, push, come), come)) {
    come.delete(addition);
    settled.push(deletion.path);
    if (deletion.root !== addition.root) replaced(deletion.path, deletion.sequence);
  }

  if (gone.size > 0) {
    const recent = await readRecentVersions(tx, push, Math.max(versionsLookedBack, 2 * gone.size));
    const changing = new Set(push.changes.map(({ path }) => path));
    const staying = recent.filter(({ path }) => !changing.has(path));
    const wasCopied = claimsOn(staying.map(({ root }) => root));
    for (const deletion of gone) if (wasCopied(deletion.root)) gone.delete(deletion);
    const pairs = pairByName(gone, staying).filter(([deletion, { version }]) => version > deletion.version);
    const notNew = await readVersionsWhere(
      tx,
      push.project.id,
      pairs.map(([, { path }]) => path),
      (row) => row('replaced_by', 'is not', null),
    );
    for (const [deletion, addition] of pairs.filter(([, { path }]) => !notNew.has(path))) {
      gone.delete(deletion);
      replaced(deletion.path, addition.version);
    }
  }

  const sameCommit = [...gone].slice(0, come.size);
  for (const deletion of sameCommit) {
    gone.delete(deletion);
    replaced(deletion.path, sequence);
  }
  const spare = come.size - sameCommit.length;
  for (const deletion of spare > 0
    ? await unpaired(tx, push).where('stem', '=', '').limit(spare).execute()
    : []) {
    settled.push(deletion.path);
    replaced(deletion.path, deletion.sequence);
  }

  await updateUnpaired(tx, push, settled, [...gone]);
  return [...new Map(overwrites.map((each) => [each.path, each])).values()];
}

function unpaired(tx: Db, { actor, project, since }: Watched) {
  return tx
    .selectFrom('unpaired_deletions')
    .select(['path', 'root', 'sequence'])
    .where((row) => row.and({ user_id: actor.userId, project_id: project.id }))
    .where('at', '>', since);
}

/** Earlier deletions that one of `additions` could be named after. */
async function readUnpaired(tx: Db, push: Watched, additions: Set<FileAt>): Promise<Overwrite[]> {
  if (additions.size === 0 || !(await unpaired(tx, push).limit(1).executeTakeFirst())) return [];
  const stems = new Set([...additions].flatMap(({ path }) => stemsIn(path)));
  const rows = [];
  for (const batch of inBatches([...stems], rowsPerStatement))
    rows.push(await unpaired(tx, push).where('stem', 'in', batch).limit(maxChangesPerCommit).execute());
  return rows.flat();
}

/** Files that the user's recent pushes wrote and that are still there, newest first. */
async function readRecentVersions(
  tx: Db,
  { actor, project, since }: Watched,
  limit: number,
): Promise<(FileAt & { version: number })[]> {
  const commits = await tx
    .selectFrom('commits')
    .select('sequence')
    .where((row) => row.and({ project_id: project.id, user_id: actor.userId, operation: 'push' }))
    .where('sequence', '>', project.sequence - commitsLookedBack)
    .where('created_at', '>', since)
    .where('added', '>', 0)
    .orderBy('sequence', 'desc')
    .execute();
  const files = [];
  for (const { sequence } of commits) {
    const rows = await tx
      .selectFrom('versions')
      .select(['path', 'root', 'version', 'replaced_by'])
      .where((row) => row.and({ project_id: project.id, version: sequence }))
      .execute();
    for (const { root, replaced_by, ...file } of rows)
      if (root !== null && replaced_by === null) files.push({ ...file, root });
    if ((limit -= rows.length) <= 0) break;
  }
  return files;
}

async function updateUnpaired(tx: Db, push: Watched, settled: string[], fresh: FileAt[]): Promise<void> {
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
      stem: isFull(push) ? '' : stemOf(path),
    }));
    await tx.insertInto('unpaired_deletions').values(rows).execute();
  }
}

export async function recordOverwrites(tx: Db, push: Watched, overwrites: Overwrite[]): Promise<void> {
  const { actor, machine, project, now, since } = push;
  const common = { user_id: actor.userId, machine, project_id: project.id, at: now, dismissed: 0 };
  await tx.deleteFrom('overwrites').where('user_id', '=', actor.userId).where('at', '<=', since).execute();
  for (const batch of inBatches(overwrites, rowsPerStatement)) {
    await tx
      .insertInto('overwrites')
      .values(batch.map(({ path, sequence }) => ({ ...common, path, sequence })))
      .onConflict((conflict) =>
        conflict.columns(['user_id', 'machine', 'project_id', 'path']).doUpdateSet({ at: now, dismissed: 0 }),
      )
      .execute();
  }
}

/** The distinct entries that the user overwrote in the window, narrowed to a machine or to those not dismissed. */
export async function countOverwrites(
  db: Db,
  userId: string,
  since: number,
  match: { machine?: string; dismissed?: 0 } = {},
): Promise<number> {
  const entries = db
    .selectFrom('overwrites')
    .select(['project_id', 'path'])
    .distinct()
    .where((row) => row.and({ user_id: userId, ...match }))
    .where('at', '>', since);
  const { count } = await db
    .selectFrom(entries.as('entries'))
    .select((row) => row.fn.countAll<number>().as('count'))
    .executeTakeFirstOrThrow();
  return count;
}
