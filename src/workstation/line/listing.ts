import type { CallOptions } from '../../hub-client/hub-client.ts';
import { listChanges } from '../../protocol/api/files.ts';
import { signedChangesPage, type ChangesPage, type Entry } from '../../protocol/entries.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { verify } from '../../protocol/signed.ts';
import type { Listing } from '../folder/absorb.ts';
import type { Line } from './line.ts';

async function collect(
  start: string | null,
  pageAfter: (cursor: string | null) => Promise<ChangesPage>,
): Promise<Listing> {
  const entries = new Map<string, Entry>();
  let full = start === null;
  for (let cursor = start; ;) {
    const page = await pageAfter(cursor);
    if (page.reset) {
      entries.clear();
      full = true;
    }
    for (const entry of page.entries) entries.set(entry.path, entry);
    cursor = page.next;
    if (!page.more)
      return { full, entries, cursor, epoch: page.epoch, sequence: page.sequence, asOf: page.asOf };
  }
}

/** What changed after a cursor, or with `at`, the whole project as it was then. */
export async function listFromHub(
  line: Line,
  { cursor, at }: { cursor: string | null; at?: string },
  patience: CallOptions = {},
): Promise<Listing> {
  const listing = await collect(at === undefined ? cursor : null, (after) =>
    line.account.hub.call(listChanges, {
      ...line.request,
      ...patience,
      query: { after: after ?? undefined, at },
    }),
  );
  return at === undefined ? listing : { ...listing, cursor: null };
}

/** The newest whole listing that a cache in reach holds, with the hub's signature on every page. */
export async function listFromCaches(line: Line): Promise<Listing | undefined> {
  let newest: Listing | undefined;
  for (const cache of (await line.office())?.listings() ?? []) {
    const seen = new Set<string | null>();
    const listing = await collect(null, async (after) => {
      line.signal?.throwIfAborted();
      const page = await verify(signedChangesPage, (await cache.page(after)) ?? '', line.account.hubKey);
      if (page.projectId !== line.project.id || page.after !== after || seen.has(after)) {
        throw new Refusal('signature_invalid', `The cache ${cache.name} gave a page of another listing.`);
      }
      seen.add(after);
      return page;
    }).catch(() => line.signal?.throwIfAborted());
    if (listing && (!newest || listing.asOf > newest.asOf)) newest = listing;
  }
  return newest;
}
