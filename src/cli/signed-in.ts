import { HubClient } from '../hub-client/hub-client.ts';
import { getMe } from '../protocol/api/me.ts';
import { Refusal } from '../protocol/refusal.ts';

/** A client for the hub and organization that this user is signed in to. */
export async function signedInHub(): Promise<HubClient> {
  const { SERVICE_HUB_URL: url, SERVICE_TOKEN: token } = process.env;
  if (!url || !token) throw new Refusal('not_signed_in', 'Set SERVICE_HUB_URL and SERVICE_TOKEN.');
  const { org } = await new HubClient({ url, token }).call(getMe);
  return new HubClient({ url, token, org: org.id });
}
