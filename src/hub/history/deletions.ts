import { Refusal } from '../../protocol/refusal.ts';
import type { Db } from '../db/database.ts';
import { readVersionsWhere, type VersionRow } from '../files/versions.ts';
import { hasHistory } from './browse.ts';
import { within } from './paging.ts';

/** A walk, by path, over the deletions at or under `path`. */
export interface TrashWalk {
  projectId: string;
  path: string;
  /** The project's sequence when it was asked for. Later deletions are left out. */
  through: number;
  /** Also those that are not in the trash, while they have a history. */
  expired?: boolean;
  after?: string;
}

function selectDeletions(db: Db, { projectId, path, through, expired, after }: TrashWalk) {
  const deletions = db
    .selectFrom('versions')
    .where('project_id', '=', projectId)
    .where(within(path, { after }))
    .where((row) => row(row('version', '+', 0), '<=', through)); // The sum keeps it on an index by path.
  if (!expired) return deletions.where('trashed_at', 'is not', null);
  return deletions
    .where('kind', '=', 'deleted')
    .where('replaced_by', 'is', null)
    .where((row) =>
      row.exists(
        row
          .selectFrom('versions as earlier')
          .select('earlier.version')
          .where('earlier.project_id', '=', projectId)
          .whereRef('earlier.path', '=', 'versions.path')
          .where('earlier.replaced_by', 'is not', null),
      ),
    );
}

export function nextDeletions(db: Db, walk: TrashWalk, limit: number): Promise<VersionRow[]> {
  return selectDeletions(db, walk).selectAll().orderBy('path').limit(limit).execute();
}

/** Refuses a path that the project does not know at all, which is more likely a slip than a repeat. */
export async function countDeletions(db: Db, project: { name: string }, walk: TrashWalk): Promise<number> {
  const { total } = await selectDeletions(db, walk)
    .select((row) => row.fn.countAll<number>().as('total'))
    .executeTakeFirstOrThrow();
  if (total > 0 || (await hasHistory(db, walk.projectId, walk.path))) return total;
  throw new Refusal(
    'path_not_found',
    `The trash of "${project.name}" has no "${walk.path}". See office-cache trash list.`,
  );
}

/** By path, the version that each of `deletions` put in the trash. */
export function readTrashed(
  db: Db,
  projectId: string,
  deletions: readonly VersionRow[],
): Promise<Map<string, VersionRow>> {
  const deletedIn = new Map(deletions.map(({ path, version }) => [path, version]));
  return readVersionsWhere(
    db,
    projectId,
    [...deletedIn.keys()],
    (row, paths) => row('replaced_by', 'in', [...new Set(paths.map((path) => deletedIn.get(path) ?? 0))]),
    ({ path, replaced_by }) => deletedIn.get(path) === replaced_by,
  );
}
