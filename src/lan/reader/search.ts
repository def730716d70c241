import { setImmediate } from 'node:timers/promises';
import type { ListedCache } from '../../protocol/cache-list.ts';
import type { MdnsChoice } from '../discovery/interfaces.ts';
import { Approach, type ApproachOptions } from './approach.ts';

/** How long a search waits, from its start. */
const waitMs = {
  /** For a second cache that has shown no sign of life, once there is a first. */
  forAnother: 180,
  /** For any sign of life. */
  forAny: 380,
  /** The same when the hub is away, and a cache is the only hope. */
  forAnyWithoutHub: 1500,
  /** For a cache whose machine has answered. One on another subnet could be a proxy that answers for anything. */
  forAliveOffLink: 2000,
  forAliveOnLink: 8000,
};

/** On most days a listed address answers before this, and the search sends no multicast. */
const mdnsDelayMs = 25;

/**
 * Each dial costs two sockets and a millisecond, so in a large fleet not every address gets one. The hub lists the
 * likeliest caches first, and a cache its likeliest addresses.
 */
const likelyCaches = 8;
const likelyAddresses = 3;

export interface SearchOptions extends ApproachOptions {
  mdns: MdnsChoice;
  /** mDNS has named a cache that is not among those sought. */
  onUnlisted?: (peerId: string) => void;
}

export function admitted(approach: Approach): boolean {
  return approach.result !== undefined && !approach.result.link.end;
}

/** The cache that says which office this is. */
export function nearest(approaches: Approach[]): Approach | undefined {
  return approaches.toSorted((a, b) => Number(b.onLink) - Number(a.onLink) || a.rttMs - b.rttMs || 0)[0];
}

/**
 * Races to all the caches, and returns once no more are worth waiting for. The approaches go on after that, and
 * `onChange` is called whenever one of them gets further.
 */
export async function search(
  caches: ListedCache[],
  options: SearchOptions,
  onChange: () => void,
): Promise<Approach[]> {
  let changed = new AbortController();
  const approaches = caches.map(
    (cache) =>
      new Approach(cache, options, () => {
        changed.abort();
        onChange();
      }),
  );
  for (const [place, approach] of approaches.entries()) {
    for (const [rank, address] of approach.cache.addresses.entries()) {
      if (place < likelyCaches || rank < likelyAddresses || options.isOnLink(address.host))
        approach.try(address);
    }
  }
  const { clock } = options.dialler;
  const startedAt = clock.monotonic();
  const searching = new AbortController();
  void takeHints(approaches, options, searching.signal);
  for (;;) {
    const leftMs = startedAt + patienceMs(approaches, options.acceptFar) - clock.monotonic();
    if (leftMs <= 0 && !changed.signal.aborted) break;
    changed = new AbortController();
    await clock.sleep(leftMs, changed.signal);
    // If this process was busy, answers may be waiting unread.
    await setImmediate();
  }
  searching.abort();
  return approaches;
}

function patienceMs(approaches: Approach[], hubAway: boolean): number {
  const first = nearest(approaches.filter(admitted));
  const waits = approaches.map(({ result, alive, onLink, cache }) => {
    if (result) return 0;
    const sameSite = cache.site === first?.cache.site;
    if (first?.onLink && !sameSite && !hubAway) return 0;
    if (alive) return onLink ? waitMs.forAliveOnLink : waitMs.forAliveOffLink;
    if (!first) return hubAway ? waitMs.forAnyWithoutHub : waitMs.forAny;
    return cache.online || hubAway ? waitMs.forAnother : 0;
  });
  return Math.max(0, ...waits);
}

async function takeHints(
  approaches: Approach[],
  { mdns, dialler, onUnlisted }: SearchOptions,
  signal: AbortSignal,
): Promise<void> {
  if (mdns === 'off') return;
  await dialler.clock.sleep(mdnsDelayMs, signal);
  if (signal.aborted) return;
  const { browseCaches } = await import('../discovery/browse.ts');
  browseCaches(
    mdns,
    (peerId, address) => {
      const approach = approaches.find(({ cache }) => cache.peerId === peerId);
      if (approach) approach.try(address);
      else onUnlisted?.(peerId);
    },
    signal,
  );
}
