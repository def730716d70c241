import { sql } from 'kysely';
import { inBatches } from '../../base/lists.ts';
import { isWithin } from '../../protocol/entries.ts';
import type { Db } from '../db/database.ts';
import { parentOf, rowsPerStatement } from '../files/state.ts';
import { readVersionsWhere } from '../files/versions.ts';
import type { FileAt, FileVersion } from './classify.ts';
import { isFullAt, type Watched } from './watched.ts';

// Additions are far more common than deletions, so they are looked up in the history and not noted as they come.

const commitsLookedBack = 500;
const versionsLookedBack = 20_000;
const filesRead = 2000;

export interface OwnPush {
  sequence: number;
  machine: string | null;
  added: number;
  /** All its changes. */
  size: number;
}

/** The user's commits by push in the window, newest first. */
export function readOwnPushes(tx: Db, { actor, project, since }: Watched): Promise<OwnPush[]> {
  return tx
    .selectFrom('commits')
    .select(['sequence', 'device_id as machine', 'added', sql<number>`added + changed + deleted`.as('size')])
    .where((row) => row.and({ project_id: project.id, user_id: actor.userId, operation: 'push' }))
    .where('sequence', '>', project.sequence - commitsLookedBack)
    .where('created_at', '>', since)
    .orderBy('sequence', 'desc')
    .execute();
}

/** The first commit of the push that this commit continues, if it does: the machine's commits since are all full. */
export async function startOfPush(tx: Db, push: Watched): Promise<number | undefined> {
  let start;
  for (const { sequence, machine, size } of await readOwnPushes(tx, push)) {
    if ((machine ?? '') !== push.machine) continue;
    if (!isFullAt(size)) break;
    start = sequence;
  }
  return start;
}

/** The versions of the latest of `ownPushes` that added anything, in whole commits up to about `count`. */
function latestVersions(tx: Db, { project }: Watched, ownPushes: OwnPush[], count: number) {
  const sequences = [];
  for (const { sequence, added, size } of ownPushes) {
    if (added === 0) continue;
    sequences.push(sequence);
    if ((count -= size) <= 0) break;
  }
  return (
    tx
      .selectFrom('versions')
      .select(['path', 'root', 'version', 'replaced_by'])
      .where('project_id', '=', project.id)
      .where('version', 'in', sequences)
      // PostgreSQL may read the index backwards and test each row against the list. This stops it early.
      .where('version', '>=', sequences.at(-1)!)
  );
}

/** Tested here, because in a query it would tempt a planner to the index of latest versions. */
function stayingFiles(
  { changes }: Watched,
  rows: { path: string; root: string | null; version: number; replaced_by: number | null }[],
): FileVersion[] {
  const changing = new Set(changes.map(({ path }) => path));
  return rows.flatMap(({ root, replaced_by, ...file }) =>
    root !== null && replaced_by === null && !changing.has(file.path) ? { ...file, root } : [],
  );
}

/** Files that `ownPushes` wrote under the folder that holds all of `deletions`, newest first. */
export async function readFilesNear(
  tx: Db,
  push: Watched,
  ownPushes: OwnPush[],
  deletions: FileAt[],
): Promise<FileVersion[]> {
  let folder = parentOf(deletions[0]!.path);
  for (const { path } of deletions) while (!isWithin(parentOf(path), folder)) folder = parentOf(folder);
  const prefix = folder && `${folder}/`;
  const rows = await latestVersions(tx, push, ownPushes, versionsLookedBack)
    // As a range, it could be looked up by path, which reads the folder's whole history.
    .where(sql`substr(path, 1, length(${prefix}))`, '=', prefix)
    .orderBy('version', 'desc')
    .limit(Math.max(filesRead, 2 * deletions.length))
    .execute();
  return stayingFiles(push, rows);
}

/** Files that `ownPushes` wrote with the content of one of `deletions`. It looks far back only if `thorough`. */
export async function readCopies(
  tx: Db,
  push: Watched,
  ownPushes: OwnPush[],
  deletions: FileAt[],
  thorough: boolean,
): Promise<FileVersion[]> {
  const count = thorough ? versionsLookedBack : Math.max(filesRead, 2 * deletions.length);
  const rows = await latestVersions(tx, push, ownPushes, count)
    .where('root', 'in', [...new Set(deletions.map(({ root }) => root))])
    .execute();
  return stayingFiles(push, rows);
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
    row('kind', '=', 'file').and('replaced_by', 'in', [...new Set(files.map(({ version }) => version))]),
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
