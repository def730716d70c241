import type { HubClient } from '../hub-client/hub-client.ts';
import { getProjectKey, listSignedChanges } from '../protocol/api/node.ts';
import type { Signed } from '../protocol/signed.ts';
import type { HubLink } from './hub-link.ts';
import type { UsageLedger } from './usage.ts';

interface HubCallParts {
  client: HubClient;
  link: HubLink;
  stopping: AbortSignal;
}

/** A reader may be waiting for the key. */
const longestSilenceForKeyMs = 4000;

export async function fetchProjectKey(
  { client, link, stopping }: HubCallParts,
  project: string,
  grant: Signed | undefined,
): Promise<Buffer> {
  const input = { params: { project }, body: { grant }, attempts: 1, idleMs: longestSilenceForKeyMs };
  const { key } = await client.call(getProjectKey, {
    ...input,
    token: await link.session(),
    signal: stopping,
  });
  return Buffer.from(key, 'base64url');
}

export async function fetchListingPage(
  { client, link, stopping, usage }: HubCallParts & { usage: UsageLedger },
  project: string,
  after: string | undefined,
): Promise<Signed> {
  const input = { params: { project }, query: { after }, signal: stopping };
  const { page } = await client.call(listSignedChanges, { ...input, token: await link.session() });
  const counts = usage.counting();
  counts.bytesFromHub += page.length;
  counts.bytesWarmed += page.length;
  return page;
}
