import { signedDeviceProof, tokenBindingOf } from '../../protocol/device.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { verifyAnySigner } from '../../protocol/signed.ts';
import type { Hub } from '../core/hub.ts';
import type { Actor } from './actor.ts';
import { hashSecret } from './secrets.ts';

/** The actor behind a token. It reads the database each time, so a revocation takes effect at once. */
export async function authenticate(hub: Hub, token: string, deviceProof?: string): Promise<Actor> {
  const row = await hub.db
    .selectFrom('credentials')
    .innerJoin('users', 'users.id', 'credentials.user_id')
    .innerJoin('orgs', 'orgs.id', 'credentials.org_id')
    .selectAll('credentials')
    .select([
      'users.name as user_name',
      'users.email',
      'users.role',
      'users.removed_at',
      'orgs.name as org_name',
    ])
    .where('secret_hash', '=', hashSecret(token))
    .executeTakeFirst();
  if (!row)
    throw new Refusal(
      'credential_invalid',
      'The hub does not know this token. Sign in again with office-cache login.',
    );

  const isSession = row.kind === 'session';
  if (row.revoked_at !== null || (row.kind !== 'key' && row.removed_at !== null)) {
    throw new Refusal(
      isSession ? 'session_revoked' : 'credential_invalid',
      `This ${row.kind} was revoked. Sign in again.`,
    );
  }
  if (row.expires_at !== null && row.expires_at <= hub.clock.now()) {
    throw new Refusal(
      isSession ? 'session_expired' : 'credential_invalid',
      `This ${row.kind} has expired. Sign in again.`,
    );
  }

  const credential = {
    orgId: row.org_id,
    orgName: row.org_name,
    credentialId: row.id,
    credentialKind: row.kind,
  };
  const actor: Actor =
    row.project_id !== null && row.access !== null
      ? {
          ...credential,
          userId: row.id,
          name: row.name,
          email: null,
          role: 'guest',
          keyScope: { projectId: row.project_id, access: row.access },
        }
      : { ...credential, userId: row.user_id, name: row.user_name, email: row.email, role: row.role };
  if (deviceProof !== undefined) actor.device = await admitDevice(hub, actor, token, deviceProof);
  return actor;
}

/** Checks a device's proof, and records the device when it is first seen. */
async function admitDevice(hub: Hub, actor: Actor, token: string, proof: string): Promise<Actor['device']> {
  const opened = await verifyAnySigner(signedDeviceProof, proof).catch(() => undefined);
  if (opened?.value.tokenBinding !== tokenBindingOf(token)) {
    throw new Refusal('credential_invalid', "The device's proof does not match the token. Sign in again.");
  }
  const device = { peerId: opened.signer, label: opened.value.label };
  const key = { org_id: actor.orgId, peer_id: device.peerId, user_id: actor.userId };
  const known = await hub.db
    .selectFrom('devices')
    .select('revoked_at')
    .where((row) => row.and(key))
    .executeTakeFirst();
  if (!known) {
    await hub.db
      .insertInto('devices')
      .values({ ...key, label: device.label, created_at: hub.clock.now() })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  } else if (known.revoked_at !== null) {
    throw new Refusal(
      'credential_invalid',
      "This device's key was revoked. Ask an admin, then sign in again.",
    );
  }
  return device;
}

/** Refuses any organization but the actor's own, in the same words whether or not it exists. */
export function requireOwnOrg(actor: Actor, nameOrId: string): void {
  if (nameOrId === actor.orgId || nameOrId === actor.orgName) return;
  throw new Refusal(
    actor.keyScope ? 'api_key_org_mismatch' : 'not_member',
    `This credential is for the organization "${actor.orgName}" only.`,
  );
}
