import { inBatches } from '../../base/lists.ts';
import type { Db } from '../db/database.ts';
import { rowsPerStatement } from '../files/state.ts';
import { readVersionsWhere } from '../files/versions.ts';
import type { FileAt, FileVersion } from './classify.ts';
import type { Watched } from './watched.ts';

// Additions are far more common than deletions, so they are looked up in the history and not noted as they come.

const commitsLookedBack = 500;
const versionsLookedBack = 2000;
const versionsSearchedForCopies = 20_000;

/** By sequence, newest first, how many entries each of the user's pushes in the window added. */
export async function readOwnPushes(
  tx: Db,
  { actor, project, since }: Watched,
): Promise<Map<number, number>> {
  const commits = await tx
    .selectFrom('commits')
    .select(['sequence', 'added'])
    .where((row) => row.and({ project_id: project.id, user_id: actor.userId, operation: 'push' }))
    .where('sequence', '>', project.sequence - commitsLookedBack)
    .where('created_at', '>', since)
    .orderBy('sequence', 'desc')
    .execute();
  return new Map(commits.map(({ sequence, added }) => [sequence, added]));
}

/** Files that those pushes wrote and that this one leaves as they are, newest first. */
export async function readRecentFiles(
  tx: Db,
  { project, changes }: Watched,
  ownPushes: Map<number, number>,
  atLeast: number,
): Promise<FileVersion[]> {
  const changing = new Set(changes.map(({ path }) => path));
  const files = [];
  let left = Math.max(versionsLookedBack, atLeast);
  for (const [sequence, added] of ownPushes) {
    if (added === 0) continue;
    const rows = await tx
      .selectFrom('versions')
      .select(['path', 'root', 'version', 'replaced_by'])
      .where((row) => row.and({ project_id: project.id, version: sequence }))
      .execute();
    for (const { root, replaced_by, ...file } of rows)
      if (root !== null && replaced_by === null && !changing.has(file.path)) files.push({ ...file, root });
    if ((left -= rows.length) <= 0) break;
  }
  return files;
}

/** Files from those pushes with the content of one of `deletions`. It looks further back than `readRecentFiles`. */
export async function readCopies(
  tx: Db,
  { project, changes }: Watched,
  ownPushes: Map<number, number>,
  deletions: FileAt[],
): Promise<FileAt[]> {
  const sequences = [];
  let left = versionsSearchedForCopies;
  for (const [sequence, added] of ownPushes) {
    if (added > 0) sequences.push(sequence);
    if ((left -= added) <= 0) break;
  }
  const changing = new Set(changes.map(({ path }) => path));
  const rows = await tx
    .selectFrom('versions')
    .select(['path', 'root', 'replaced_by'])
    .where('project_id', '=', project.id)
    .where('version', 'in', sequences)
    .where('root', 'in', [...new Set(deletions.map(({ root }) => root))])
    .execute();
  return rows.flatMap(({ path, root, replaced_by }) =>
    replaced_by === null && !changing.has(path) ? { path, root: root! } : [],
  );
}

/** Those of a batch of `files` that are new, and were neither moved there nor paired before. */
export async function spareAdditions(
  tx: Db,
  { actor, project, since }: Watched,
  files: FileVersion[],
): Promise<FileVersion[]> {
  const spare = new Set(files.map(({ path }) => path));
  const settled = await tx
    .selectFrom('settled_additions')
    .select('path')
    .where((row) => row.and({ user_id: actor.userId, project_id: project.id }))
    .where('path', 'in', [...spare])
    .where('at', '>', since)
    .execute();
  for (const { path } of settled) spare.delete(path);
  const notNew = await readVersionsWhere(tx, project.id, [...spare], (row) =>
    row('replaced_by', 'is not', null),
  );
  return files.filter(({ path }) => spare.has(path) && !notNew.has(path));
}

export async function settleAdditions(
  tx: Db,
  { actor, project, now }: Watched,
  paths: string[],
): Promise<void> {
  for (const batch of inBatches(paths, rowsPerStatement)) {
    await tx
      .insertInto('settled_additions')
      .values(batch.map((path) => ({ user_id: actor.userId, project_id: project.id, path, at: now })))
      .onConflict((conflict) => conflict.columns(['user_id', 'project_id', 'path']).doUpdateSet({ at: now }))
      .execute();
  }
}
