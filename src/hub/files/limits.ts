import { formatCount } from '../../base/format.ts';
import { Refusal } from '../../protocol/refusal.ts';
import type { Hub } from '../core/hub.ts';
import type { Db, Tables } from '../db/database.ts';

export function versionLimit(hub: Hub): number {
  return hub.settings.projectEntryLimit ?? 10_000_000;
}

/** Refuses to add `count` files or versions to a project that has no room for them. */
export async function requireRoom(
  hub: Hub,
  _db: Db,
  project: Tables['projects'],
  count: number,
): Promise<void> {
  if (count === 0 || project.version_count + count <= versionLimit(hub)) return;
  throw new Refusal(
    'project_storage_full',
    `"${project.name}" may hold ${formatCount(versionLimit(hub), 'file or version', 'files and versions')}. ` +
      'Purge its trash, shorten the retention window, or keep named commits only.',
  );
}

/** Counts files and versions that were added, or with a negative `count`, removed. */
export async function countVersions(tx: Db, projectId: string, count: number): Promise<void> {
  await tx
    .updateTable('projects')
    .set((row) => ({ version_count: row('version_count', '+', count) }))
    .where('id', '=', projectId)
    .execute();
}
