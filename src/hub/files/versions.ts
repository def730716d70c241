import type { Db, Tables } from '../db/database.ts';

export type VersionRow = Tables['versions'];
export type VersionKey = Pick<VersionRow, 'path' | 'version'>;

/** The versions that follow `after`, by commit and then by path. An empty path stands before its commit. */
export function versionsInOrder(
  db: Db,
  projectId: string,
  after: VersionKey,
  limit: number,
): Promise<VersionRow[]> {
  return db
    .selectFrom('versions')
    .selectAll()
    .where('project_id', '=', projectId)
    .where((row) => row(row.refTuple('version', 'path'), '>', row.tuple(after.version, after.path)))
    .orderBy('version')
    .orderBy('path')
    .limit(limit)
    .execute();
}
