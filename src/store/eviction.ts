import { sum } from '../base/lists.ts';
import type { Pins } from './pins.ts';
import type { Segment } from './segment.ts';
import type { Space } from './space.ts';

// S3-FIFO with segments in the queues. The oldest `new` segment goes first, and its blocks that were read move
// on to the `hot` queue, which a scan therefore never reaches. This file only decides; it changes nothing.

export interface Situation {
  segments: Segment[];
  pins: Pins;
  space: Space;
  /** The bytes that have ever been put. */
  odometer: number;
  limitBytes: number;
}

/** Which of a segment's blocks move to another before it is deleted. Pinned ones always may. */
export interface Retirement {
  segment: Segment;
  /** The hits that earn a block a place in the hot queue. */
  hitsNeeded: number;
  /** The share of the other blocks that is kept, the newest first. */
  restShare: number;
  /** A bound on all that is kept. */
  mostBytes: number;
}

/** `spare` means that nearly all of the segment would move, so it joins the hot queue as it is. */
export type Decision = { spare: Segment } | { retire: Retirement };

/** Above this share of the unpinned space, one hit is not enough: blocks pushed and pulled once are a scan too. */
const hotWelcomeShare = 0.6;
/** Above this, the hot queue gives up its oldest. */
const hotFullShare = 0.75;
/** A hot segment must show hits again after this many times the cache's size has passed through. */
const hotLifeInCaches = 4;
const spareAboveShare = 0.75;
const pinnedAboveShare = 0.9;

const byAge = (a: Segment, b: Segment): number => a.summary.placedAt - b.summary.placedAt;
const diskBytesOf = (segments: Segment[]): number => sum(segments.map(({ diskBytes }) => diskBytes));

/** What to do to free space, or nothing if pins hold it all. */
export function decideEviction(situation: Situation, maySpare: boolean): Decision | undefined {
  const { segments, pins, space, odometer } = situation;
  const pinned = segments.filter(
    (each) => pins.bytesIn(each) > pinnedAboveShare * each.summary.written.bytes,
  );
  const queues = Object.groupBy(
    segments.filter((each) => !pinned.includes(each)).sort(byAge),
    ({ summary }) => (summary.tier === 'hot' ? 'hot' : 'new'),
  );
  const hotShare = diskBytesOf(queues.hot ?? []) / Math.max(1, space.roomBytes - diskBytesOf(pinned));
  const [oldestHot, oldestNew] = [queues.hot?.[0], queues.new?.[0]];
  const hotIsStale = oldestHot && odometer - oldestHot.summary.placedAt > hotLifeInCaches * space.roomBytes;
  const segment = hotIsStale || hotShare > hotFullShare ? oldestHot : (oldestNew ?? oldestHot);
  if (!segment) return decideAmongPinned(situation);

  const hitsNeeded = segment === oldestHot || hotShare < hotWelcomeShare ? 1 : 2;
  const readBytes = segment.hits.bytesRead(hitsNeeded);
  if (readBytes > spareAboveShare * segment.summary.written.bytes) {
    return maySpare
      ? { spare: segment }
      : { retire: { segment, hitsNeeded: Infinity, restShare: 0, mostBytes: Infinity } };
  }
  const keptShare = (readBytes + pins.bytesIn(segment)) / Math.max(1, segment.live.bytes);
  const oversized = segment.diskBytes > space.largestSegmentBytes;
  const restShare = oversized ? Math.max(0, shareThatFits(situation, segment) - keptShare) : 0;
  return { retire: { segment, hitsNeeded, restShare, mostBytes: Infinity } };
}

/** The cap outranks pins only when it has been lowered beneath them. The newest pinned blocks go first. */
function decideAmongPinned(situation: Situation): Decision | undefined {
  const segment = situation.segments.toSorted(byAge).at(-1);
  if (!segment || situation.space.usedBytes <= situation.space.peakBytes) return undefined;
  const mostBytes = shareThatFits(situation, segment) * segment.live.bytes;
  return { retire: { segment, hitsNeeded: Infinity, restShare: 0, mostBytes } };
}

/** The share of a segment that can stay with the store a little under its limit. */
function shareThatFits({ space, limitBytes }: Situation, { diskBytes }: Segment): number {
  const excess = space.usedBytes - 0.95 * limitBytes;
  return Math.min(1, Math.max(0, 1 - excess / diskBytes));
}

/** A segment to rewrite with no loss: one that is mostly dropped blocks, or too large for the present cap. */
export function decideRewrite({ segments, space }: Situation): Retirement | undefined {
  const segment = segments.find(
    (each) => each.live.bytes < each.summary.written.bytes / 2 || each.diskBytes > space.largestSegmentBytes,
  );
  return segment && { segment, hitsNeeded: Infinity, restShare: 1, mostBytes: Infinity };
}
