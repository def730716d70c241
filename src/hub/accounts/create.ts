import type { Insertable } from 'kysely';
import type { Role } from '../../protocol/api/me.ts';
import type { Db, Tables } from '../db/database.ts';
import { newId } from '../db/ids.ts';
import { mintSecret } from './secrets.ts';

export async function insertOrg(tx: Db, name: string, now: number): Promise<string> {
  const id = newId('org');
  await tx.insertInto('orgs').values({ id, name, created_at: now, changed_at: now }).execute();
  return id;
}

export async function insertUser(
  tx: Db,
  user: { orgId: string; email: string; name: string; role: Role },
  now: number,
): Promise<string> {
  const id = newId('usr');
  const { orgId, ...fields } = user;
  await tx
    .insertInto('users')
    .values({ id, org_id: orgId, ...fields, created_at: now, joined_at: now })
    .execute();
  return id;
}

const prefixes = { session: 'ses', token: 'tok', key: 'key' };

export async function insertCredential(
  tx: Db,
  fields: Omit<Insertable<Tables['credentials']>, 'id' | 'secret_hash'>,
): Promise<{ id: string; token: string }> {
  const id = newId(prefixes[fields.kind]);
  const { secret, secretHash } = mintSecret(`oc${prefixes[fields.kind]}`);
  await tx
    .insertInto('credentials')
    .values({ ...fields, id, secret_hash: secretHash })
    .execute();
  return { id, token: secret };
}
