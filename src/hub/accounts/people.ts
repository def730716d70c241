import { isoTime } from '../../base/clock.ts';
import type { Member } from '../../protocol/api/members.ts';
import { Refusal } from '../../protocol/refusal.ts';
import type { Db, Tables } from '../db/database.ts';

export type User = Tables['users'];

export function isoTimeOrNull(ms: number | null): string | null {
  return ms === null ? null : isoTime(ms);
}

export function describeMember({ id, email, name, role, joined_at }: User): Member {
  return { id, email, name, role, joinedAt: isoTimeOrNull(joined_at) };
}

/** What a person is called until they say. */
export function nameFromEmail(email: string): string {
  return email.replace(/@.*/, '');
}

/** The account with that address or id: the present one if there is one, and else one that was removed. */
export async function findUser(db: Db, orgId: string, emailOrId: string): Promise<User | undefined> {
  const users = await db
    .selectFrom('users')
    .selectAll()
    .where('org_id', '=', orgId)
    .where((row) => row.or({ id: emailOrId, email: emailOrId.trim().toLowerCase() }))
    .orderBy('created_at', 'desc')
    .execute();
  return users.find((user) => user.removed_at === null) ?? users[0];
}

export function noSuchMember(emailOrId: string): Refusal {
  return new Refusal(
    'not_found',
    `There is no member "${emailOrId}". See the list of members, or invite them first.`,
  );
}

export async function requireUser(db: Db, orgId: string, emailOrId: string): Promise<User> {
  const user = await findUser(db, orgId, emailOrId);
  if (user?.removed_at !== null) throw noSuchMember(emailOrId);
  return user;
}

export function presentUsers(db: Db, orgId: string): Promise<User[]> {
  return db
    .selectFrom('users')
    .selectAll()
    .where('org_id', '=', orgId)
    .where('removed_at', 'is', null)
    .orderBy('email')
    .execute();
}
