import type { CallOptions } from '../../hub-client/hub-client.ts';
import { listChanges } from '../../protocol/api/files.ts';
import { signedChangesPage, type ChangesPage, type Entry } from '../../protocol/entries.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { verify } from '../../protocol/signed.ts';
import type { Listing } from '../folder/absorb.ts';
import type { Line } from './line.ts';

/** `later` gives the page that follows a complete listing, if its source has kept one. */
async function collect(
  start: string | null,
  pageAfter: (cursor: string | null) => Promise<ChangesPage>,
  later?: (cursor: string) => Promise<ChangesPage | undefined>,
): Promise<Listing> {
  const entries = new Map<string, Entry>();
  let full = start === null;
  for (let page = await pageAfter(start); ;) {
    if (page.reset) {
      entries.clear();
      full = true;
    }
    for (const entry of page.entries) entries.set(entry.path, entry);
    const { next: cursor, epoch, sequence, asOf } = page;
    const following = page.more ? await pageAfter(cursor) : await later?.(cursor);
    if (!following) return { full, entries, cursor, epoch, sequence, asOf };
    page = following;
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
    const open = async (after: string | null, signed = ''): Promise<ChangesPage> => {
      line.signal?.throwIfAborted();
      const page = await verify(signedChangesPage, signed, line.account.hubKey);
      if (page.projectId !== line.project.id || page.after !== after || seen.has(after)) {
        throw new Refusal('signature_invalid', `The cache ${cache.name} gave a page of another listing.`);
      }
      seen.add(after);
      return page;
    };
    // A cache keeps a snapshot, and then the changes of each later commit.
    const listing = await collect(
      null,
      async (after) => open(after, await cache.page(after)),
      async (after) => {
        const signed = seen.has(after) ? undefined : await cache.page(after);
        return signed === undefined ? undefined : open(after, signed);
      },
    ).catch(() => line.signal?.throwIfAborted());
    if (listing && (!newest || listing.asOf > newest.asOf)) newest = listing;
  }
  return newest;
}
