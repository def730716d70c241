import type { HubClient } from '../hub-client/hub-client.ts';
import { openAccount } from '../workstation/account/account.ts';

/** A client for the hub and organization that this user is signed in to. */
export async function signedInHub(): Promise<HubClient> {
  return (await openAccount(process.env)).hub;
}
