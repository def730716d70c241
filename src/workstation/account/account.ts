import { join } from 'node:path';
import { z } from 'zod';
import { deviceClient } from '../../hub-client/device-client.ts';
import type { HubClient } from '../../hub-client/hub-client.ts';
import type { ReplyOf } from '../../protocol/api/endpoint.ts';
import { getMe } from '../../protocol/api/me.ts';
import { peerIdSchema } from '../../protocol/fields.ts';
import { fingerprintOf, type Identity, type PeerId } from '../../protocol/identity.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { readStored, store } from '../stored.ts';
import { deviceIdentity, machineLabel } from './device.ts';
import { homeFolder, recordPath, type Environment } from './home.ts';

export interface Credential {
  hubUrl: string;
  token: string;
}

/** A user at a hub, on this device. Once a credential has been used here, opening it needs no network. */
export interface Account extends ReplyOf<typeof getMe> {
  home: string;
  device: Identity;
  hub: HubClient;
}

const sessionSchema = z.object({ hubUrl: z.string(), token: z.string() });
const pinSchema = z.object({ hubKey: peerIdSchema });

export const sessionPath = (home: string): string => join(home, 'session.json');

export function savedSession(home: string): Promise<Credential | undefined> {
  return readStored(sessionPath(home), sessionSchema);
}

const plainUrl = (url: string): string => url.trim().replace(/\/+$/, '');

/** `SERVICE_TOKEN`, or else the saved session. A session is never sent to any hub but its own. */
async function credentialOf(env: Environment): Promise<Credential> {
  const session = await savedSession(homeFolder(env));
  const hubUrl = env.SERVICE_HUB_URL ? plainUrl(env.SERVICE_HUB_URL) : session?.hubUrl;
  const token = env.SERVICE_TOKEN?.trim() || (session?.hubUrl === hubUrl ? session?.token : undefined);
  if (hubUrl && token) return { hubUrl, token };
  throw new Refusal(
    'not_signed_in',
    `Sign in with office-cache login --hub ${hubUrl ?? 'URL'}, or set SERVICE_HUB_URL and SERVICE_TOKEN.`,
  );
}

export async function openAccount(env: Environment): Promise<Account> {
  const home = homeFolder(env);
  const credential = await credentialOf(env);
  const known = await readStored(holderPath(home, credential), getMe.reply);
  return known ? accountOf(home, credential, known) : introduce(home, credential);
}

export const holderPath = (home: string, { hubUrl, token }: Credential): string =>
  recordPath(home, 'accounts', hubUrl, token);

/**
 * Asks the hub whose credential this is, and remembers the answer. The first answer from an address pins that
 * hub's key. Another key is accepted only if `acceptNewKey` resolves.
 */
export async function introduce(
  home: string,
  credential: Credential,
  acceptNewKey: (change: string) => Promise<void> = refuseNewKey,
): Promise<Account> {
  const me = await (await clientOf(credential, await deviceIdentity(home))).call(getMe);
  const pinPath = recordPath(home, 'hubs', credential.hubUrl);
  const pinned = (await readStored(pinPath, pinSchema))?.hubKey;
  if (pinned !== me.hubKey) {
    if (pinned) await acceptNewKey(describeKeyChange(credential.hubUrl, pinned, me.hubKey));
    await store(pinPath, { hubKey: me.hubKey });
  }
  await store(holderPath(home, credential), me);
  return accountOf(home, credential, me);
}

function describeKeyChange(hubUrl: string, before: PeerId, now: PeerId): string {
  return `The hub at ${hubUrl} has the key ${fingerprintOf(now)}, and this device knew it by ${fingerprintOf(before)}`;
}

function refuseNewKey(change: string): never {
  throw new Refusal(
    'signature_invalid',
    `${change}. If it was set up anew, accept the key with office-cache login.`,
  );
}

async function accountOf(home: string, credential: Credential, me: ReplyOf<typeof getMe>): Promise<Account> {
  const device = await deviceIdentity(home);
  return { ...me, home, device, hub: await clientOf(credential, device, me.org.id) };
}

function clientOf({ hubUrl, token }: Credential, device: Identity, org?: string): Promise<HubClient> {
  return deviceClient({ url: hubUrl, token, org, device, label: machineLabel() });
}
