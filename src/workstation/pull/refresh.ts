import { systemClock } from '../../base/clock.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { absorb, type Listing } from '../folder/absorb.ts';
import type { FolderState } from '../folder/state.ts';
import { briefPatience, isOutage, type Line } from '../line/line.ts';
import { listFromCaches, listFromHub } from '../line/listing.ts';

/** The moment in the project's history that a pull brings the folder to. */
export interface Moment {
  sequence: number;
  asOf: number;
  /** The hub was away, so there may be newer commits. */
  offline: boolean;
}

const longestRetryAfterMs = 30_000;

/** Lists the project into the folder's state: from the hub or, while that is away, from a cache. */
export async function refresh(state: FolderState, line: Line, at: string | undefined): Promise<Moment> {
  const query = { cursor: state.head?.cursor ?? null, at };
  const take = (listing: Listing, offline: boolean): Moment => {
    absorb(state, listing);
    return { sequence: listing.sequence, asOf: listing.asOf, offline };
  };
  if (!line.hasStandIn) return take(await listFromHub(line, query), false);
  if (!line.outage) {
    try {
      return take(await listFromHub(line, query, { ...briefPatience, idleMs: 10_000 }), false);
    } catch (error) {
      if (!isOutage(error)) throw error;
      line.outage = error;
    }
  }
  const kept = at === undefined ? await listFromCaches(line) : undefined;
  if (!kept) return take(await listFromHubAfterAll(line, line.outage, query), false);

  // A folder never goes backwards, and listings of two epochs have no order that a workstation can know.
  const { head } = state;
  if (!head || (kept.epoch === head.epoch && kept.sequence >= head.sequence)) {
    return take({ ...kept, asOf: Math.max(kept.asOf, head?.asOf ?? 0) }, true);
  }
  return { sequence: head.sequence, asOf: head.asOf, offline: true };
}

/** With no cache to stand in, the hub gets another chance, though no sooner than it asked. */
async function listFromHubAfterAll(
  line: Line,
  outage: Refusal,
  query: { cursor: string | null; at?: string },
): Promise<Listing> {
  try {
    if ((outage.retryAfterMs ?? 0) > longestRetryAfterMs) throw outage;
    await systemClock.sleep(outage.retryAfterMs ?? 0, line.signal);
    const listing = await listFromHub(line, query, { attempts: 2, idleMs: 10_000 });
    line.outage = undefined;
    return listing;
  } catch (error) {
    if (!isOutage(error) || query.at !== undefined) throw error;
    const why = (await line.bypass())?.detail ?? 'A cache lists only the projects that are pinned to it.';
    throw new Refusal(
      'hub_unreachable',
      `${error.message} No cache could list the project in its place. ${why}`,
      {
        cause: error,
        retryAfterMs: error.retryAfterMs,
      },
    );
  }
}
