import { randomBytes, scryptSync } from 'node:crypto';
import { deviceClient } from '../../src/hub-client/device-client.ts';
import { HubClient } from '../../src/hub-client/hub-client.ts';
import { listActivity } from '../../src/protocol/api/activity.ts';
import { startDeviceLogin } from '../../src/protocol/api/device-login.ts';
import { setProjectAccess } from '../../src/protocol/api/members.ts';
import type { Access } from '../../src/protocol/grant.ts';
import { createIdentity } from '../../src/protocol/identity.ts';
import { visitor } from './dashboard.ts';
import type { TestHub, TestUser } from './hub.ts';

export const password = 'correct horse battery';

/** Stores `password` at a very low cost, so that a test can afford a hundred tries. */
export async function givePassword({ hub }: Pick<TestHub, 'hub'>, { userId }: Pick<TestUser, 'userId'>) {
  const salt = randomBytes(16);
  const key = scryptSync(password, salt, 32, { N: 16, r: 1, p: 1 });
  const password_hash = ['scrypt', 16, 1, 1, salt.toString('base64url'), key.toString('base64url')].join('$');
  await hub.db.updateTable('users').set({ password_hash }).where('id', '=', userId).execute();
}

/** Fills in the sign-in form from a new browser. Gives that browser, and the page that it ends on. */
export async function signInWith(
  hubUrl: string,
  fields: Record<string, string>,
  headers?: Record<string, string>,
) {
  const browser = visitor(hubUrl, headers);
  await browser.get('/app/sign-in');
  return { browser, page: await browser.post('/app/sign-in', { password, ...fields }) };
}

export function share(
  { owner }: Pick<TestHub, 'owner'>,
  user: Pick<TestUser, 'userId'>,
  project: string,
  access: Access | null,
) {
  return owner.client.call(setProjectAccess, { params: { project, member: user.userId }, body: { access } });
}

/** The events of a kind, or of a subject such as `sweep`, oldest first. */
export async function eventsOf({ owner }: Pick<TestHub, 'owner'>, kind: string) {
  return (await owner.client.call(listActivity, { query: { kind, limit: 1000 } })).events.reverse();
}

/** A workstation that has asked to sign in. Its client works once someone approves the code. */
export async function askToSignIn(
  { url }: Pick<TestHub, 'url'>,
  label = 'laptop',
  device = createIdentity(),
) {
  const login = await new HubClient({ url }).call(startDeviceLogin, {
    body: { peerId: device.peerId, label },
  });
  return {
    ...login,
    device,
    client: await deviceClient({ url, token: login.token, org: 'acme', device, label }),
  };
}
