import { inBatches } from '../../base/lists.ts';
import { Refusal } from '../../protocol/refusal.ts';
import type { Db } from '../db/database.ts';
import type { PathChange } from './guards.ts';
import { folderKey, namePaths, parentOf, rowsPerStatement, type State } from './state.ts';

export interface FolderTotals {
  entries: number;
  files: number;
  bytes: number;
}

const maxFoldersPerCommit = 100_000;

/** The totals of a folder, or `undefined` if there is none at `path`. */
export function findFolder(db: Db, projectId: string, path: string): Promise<FolderTotals | undefined> {
  return db
    .selectFrom('folders')
    .select(['entries', 'files', 'bytes'])
    .where('project_id', '=', projectId)
    .where('path', '=', path)
    .executeTakeFirst();
}

function differencesOf(changes: readonly PathChange[]): Map<string, FolderTotals> {
  const differences = new Map<string, FolderTotals>();
  function count(path: string, state: State | undefined, sign: 1 | -1): void {
    if (!state || state.kind === 'deleted') return;
    for (let folder = state.kind === 'folder' ? path : parentOf(path); ; folder = parentOf(folder)) {
      let totals = differences.get(folder);
      if (!totals) differences.set(folder, (totals = { entries: 0, files: 0, bytes: 0 }));
      totals.entries += sign;
      if (state.kind === 'file') {
        totals.files += sign;
        totals.bytes += sign * state.content.size;
      }
      if (folder === '') return;
    }
  }
  for (const { path, before, after } of changes) {
    count(path, before, -1);
    count(path, after, 1);
    if (differences.size > maxFoldersPerCommit) {
      throw new Refusal(
        'too_many_entries',
        `A commit may touch at most ${maxFoldersPerCommit} folders. Send it in smaller parts.`,
      );
    }
  }
  return differences;
}

/** Brings the totals in line with entries that have just changed. Refuses a file and a folder at one path. */
export async function updateFolders(
  tx: Db,
  projectId: string,
  changes: readonly PathChange[],
): Promise<void> {
  const clashes = new Set<string>();
  for (const batch of inBatches([...differencesOf(changes)], rowsPerStatement)) {
    const rows = await tx
      .insertInto('folders')
      .values(
        batch.map(([path, totals]) => ({
          project_id: projectId,
          path,
          parent: path === '' ? null : folderKey(projectId, parentOf(path)),
          ...totals,
        })),
      )
      .onConflict((conflict) =>
        conflict.columns(['project_id', 'path']).doUpdateSet((row) => ({
          entries: row('folders.entries', '+', row.ref('excluded.entries')),
          files: row('folders.files', '+', row.ref('excluded.files')),
          bytes: row('folders.bytes', '+', row.ref('excluded.bytes')),
        })),
      )
      .returning(['path', 'entries'])
      .execute();
    const emptied = rows.filter((row) => row.entries === 0).map((row) => row.path);
    if (emptied.length > 0)
      await tx
        .deleteFrom('folders')
        .where('project_id', '=', projectId)
        .where('path', 'in', emptied)
        .execute();

    const inUse = rows.filter((row) => row.entries > 0).map((row) => row.path);
    if (inUse.length === 0) continue;
    const entries = await tx
      .selectFrom('entries')
      .select(['path', 'kind'])
      .where('project_id', '=', projectId)
      .where('path', 'in', inUse)
      .execute();
    for (const { path, kind } of entries) if (kind === 'file') clashes.add(path);
  }

  const newFiles = changes.filter(({ before, after }) => after.kind === 'file' && before?.kind !== 'file');
  for (const batch of inBatches(newFiles, rowsPerStatement)) {
    const folders = await tx
      .selectFrom('folders')
      .select('path')
      .where('project_id', '=', projectId)
      .where(
        'path',
        'in',
        batch.map(({ path }) => path),
      )
      .execute();
    for (const { path } of folders) clashes.add(path);
  }

  if (clashes.size === 0) return;
  const paths = [...clashes];
  throw new Refusal(
    'name_conflict',
    `${namePaths(paths)} would be both a file and a folder. Rename or delete one of the two.`,
    { details: { paths } },
  );
}
