import { dayMs } from '../../base/clock.ts';
import { recordEvent, type EventSource } from '../activity/record.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import type { Db } from '../db/database.ts';
import type { Actor } from './actor.ts';
import { insertCredential } from './create.ts';
import { credentialsInForce, endCredential } from './credentials.ts';
import type { User } from './people.ts';

export const browserSessionLifeMs = 7 * dayMs;

export interface Browser {
  address: string;
  userAgent: string;
}

/** Later names win, because a browser also claims to be those that came before it. */
const browserNames = { Safari: 'Safari', Chrome: 'Chrome', Edg: 'Edge', Firefox: 'Firefox' };
const systemNames = {
  Linux: 'Linux',
  Android: 'Android',
  Windows: 'Windows',
  Mac: 'macOS',
  iPhone: 'iOS',
  iPad: 'iOS',
};

function describeBrowser({ address, userAgent }: Browser): string {
  const among = (names: Record<string, string>) =>
    Object.entries(names).findLast(([mark]) => userAgent.includes(mark))?.[1];
  const system = among(systemNames);
  return `${among(browserNames) ?? 'A browser'}${system ? ` on ${system}` : ''}, from ${address}`;
}

/** Gives the secret for the session's cookie. */
export async function openBrowserSession(hub: Hub, tx: Db, user: User, browser: Browser): Promise<string> {
  const now = hub.clock.now();
  const name = describeBrowser(browser);
  const { token } = await insertCredential(tx, {
    kind: 'session',
    org_id: user.org_id,
    user_id: user.id,
    name,
    created_at: now,
    expires_at: now + browserSessionLifeMs,
  });
  const source = { orgId: user.org_id, userId: user.id, name: user.name, email: user.email };
  await recordEvent(hub, tx, source, { kind: 'session.started', summary: 'Signed in', detail: name });
  return token;
}

/** Ends the session that the actor came with. False for a token or key, which is left as it is. */
export async function signOut(hub: Hub, actor: Actor): Promise<boolean> {
  if (actor.credentialKind !== 'session') return false;
  return changeOrg(hub, actor.orgId, async (tx) => {
    const [session] = await credentialsInForce(hub, tx, { org_id: actor.orgId, id: actor.credentialId });
    if (!session) return false;
    if (session.device) {
      await endCredential(hub, tx, actor, 'session', session);
    } else {
      // A browser holds no grant, so there is nothing to sweep.
      await tx
        .updateTable('credentials')
        .set({ revoked_at: hub.clock.now() })
        .where('id', '=', session.id)
        .execute();
      await recordEvent(hub, tx, actor, {
        kind: 'session.ended',
        summary: 'Signed out',
        detail: session.name,
      });
    }
    return true;
  });
}

/** After a change of password: ends all of a person's browser sessions but the one that they are using. */
export async function endBrowserSessions(
  hub: Hub,
  tx: Db,
  person: EventSource & { userId: string; credentialId?: string },
): Promise<void> {
  const sessions = await credentialsInForce(hub, tx, {
    org_id: person.orgId,
    kind: 'session',
    user_id: person.userId,
  });
  for (const session of sessions) {
    if (!session.device && session.id !== person.credentialId)
      await endCredential(hub, tx, person, 'session', session);
  }
}
