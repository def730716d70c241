import { hasRole } from '../accounts/actor.ts';
import type { Db, Tables } from '../db/database.ts';

export type PurgeRow = Tables['sweep_devices'] & Pick<Tables['sweeps'], 'project_id'>;

/** The projects that a device may still read, as any person or project key that has used it. */
async function stillReadable(db: Db, org_id: string, peer_id: string): Promise<Set<string> | 'all'> {
  const identities = db
    .selectFrom('devices')
    .select('user_id')
    .where((row) => row.and({ org_id, peer_id }))
    .where('revoked_at', 'is', null);
  const people = await db
    .selectFrom('users')
    .leftJoin('project_access', 'project_access.user_id', 'users.id')
    .select(['role', 'project_id'])
    .where('users.id', 'in', identities)
    .where('removed_at', 'is', null)
    .execute();
  if (people.some(({ role }) => hasRole(role, 'admin'))) return 'all';
  const keys = await db
    .selectFrom('credentials')
    .select('project_id')
    .where('id', 'in', identities)
    .where('revoked_at', 'is', null)
    .execute();
  return new Set([...people, ...keys].flatMap(({ project_id }) => project_id ?? []));
}

/**
 * The projects that an order covers as of now, with null for all of them and an empty list for none. A
 * workstation is spared what it may read again, and what the hub has deleted: it may hold the last copy.
 */
export async function scopeOf(db: Db, order: PurgeRow): Promise<string[] | null> {
  if (order.kind === 'cache') return order.project_id === null ? null : [order.project_id];
  const readable = await stillReadable(db, order.org_id, order.peer_id);
  if (readable === 'all') return [];
  const projects = await db
    .selectFrom('projects')
    .select(['id', 'deleted_at'])
    .where((row) => row.and({ org_id: order.org_id, id: order.project_id ?? undefined }))
    .execute();
  const lost = projects.filter(({ id, deleted_at }) => deleted_at === null && !readable.has(id));
  return order.project_id === null && lost.length === projects.length ? null : lost.map(({ id }) => id);
}
