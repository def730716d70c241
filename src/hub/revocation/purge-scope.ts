import { hasRole } from '../accounts/actor.ts';
import type { Db, Tables } from '../db/database.ts';

export type PurgeRow = Tables['sweep_devices'] & Pick<Tables['sweeps'], 'project_id' | 'user_id'>;

/**
 * The people and project keys that use a device: those whose credential on it is in force, and the people who
 * have used it no earlier than the person being swept. An admin who only set it up and signed out is not one.
 */
async function presentUsersOf(db: Db, order: PurgeRow, now: number): Promise<string[]> {
  const uses = await db
    .selectFrom('devices')
    .leftJoin('credentials as held', 'held.id', 'devices.credential_id')
    .select(['devices.user_id', 'devices.last_seen_at', 'devices.revoked_at'])
    .select(['held.kind', 'held.revoked_at as ended_at', 'held.expires_at'])
    .where((row) => row.and({ 'devices.org_id': order.org_id, 'devices.peer_id': order.peer_id }))
    .execute();
  const sweptLastSeenAt = uses.find(({ user_id }) => user_id === order.user_id)?.last_seen_at ?? 0;
  return uses
    .filter(({ revoked_at, kind, ended_at, expires_at, last_seen_at }) => {
      const inForce = kind !== null && ended_at === null && (expires_at ?? Infinity) > now;
      return revoked_at === null && (inForce || (kind !== 'key' && last_seen_at >= sweptLastSeenAt));
    })
    .map(({ user_id }) => user_id);
}

/** The projects that any of these people or project keys may read. */
async function readableBy(db: Db, identities: string[]): Promise<Set<string> | 'all'> {
  if (identities.length === 0) return new Set();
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
    .execute();
  return new Set([...people, ...keys].flatMap(({ project_id }) => project_id ?? []));
}

/**
 * The projects that an order covers as of now, with null for all of them and an empty list for none. A
 * workstation is spared what it may read again, and what the hub has deleted: it may hold the last copy.
 */
export async function scopeOf(db: Db, order: PurgeRow, now: number): Promise<string[] | null> {
  if (order.kind === 'cache') return order.project_id === null ? null : [order.project_id];
  const readable = await readableBy(db, await presentUsersOf(db, order, now));
  if (readable === 'all') return [];
  const projects = await db
    .selectFrom('projects')
    .select(['id', 'deleted_at'])
    .where((row) => row.and({ org_id: order.org_id, id: order.project_id ?? undefined }))
    .execute();
  const lost = projects.filter(({ id, deleted_at }) => deleted_at === null && !readable.has(id));
  return order.project_id === null && lost.length === projects.length ? null : lost.map(({ id }) => id);
}
