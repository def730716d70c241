import { locate } from './lookup.ts';
import { diskCostOf, plainLength, type Place, type SealedBlock } from './pack.ts';
import type { PinPass } from './pins.ts';
import type { Tier } from './segment-records.ts';
import type { SegmentSet } from './segment-set.ts';
import type { Segment } from './segment.ts';
import type { Space } from './space.ts';

/** A block on its way into a segment, with the standing that it is to have there. */
export interface Arrival extends SealedBlock {
  tier: Tier;
  hits: number;
  passes: PinPass[];
}

/** LMDB's own pages in a file that holds next to nothing. */
export const emptySegmentBytes = 48 * 1024;
const mostFailedFiles = 3;

/** Puts blocks at the end of the newest segment of their tier. Call it only while holding the turn to change. */
export class Appender {
  readonly #segments: SegmentSet;
  readonly #space: Space;
  #odometer = 0;

  constructor(segments: SegmentSet, space: Space) {
    this.#segments = segments;
    this.#space = space;
  }

  /** The bytes that have ever been put: the store's measure of age, which stands still while it is idle. */
  get odometer(): number {
    return Math.max(this.#odometer, ...this.#segments.all.map(({ summary }) => summary.placedAt));
  }

  advance(bytes: number): number {
    return (this.#odometer = this.odometer + bytes);
  }

  /** Stores those that no segment holds, other than the one that they are `leaving`. */
  async add(arrivals: Arrival[], leaving?: Segment): Promise<void> {
    const absent: Arrival[] = [];
    for (const [projectId, own] of Map.groupBy(arrivals, (arrival) => arrival.projectId)) {
      const distinct = [...Map.groupBy(own, ({ id }) => id).values()].map(merged);
      const locations = await locate(
        this.#segments,
        projectId,
        distinct.map(({ id }) => id),
        leaving,
      );
      distinct.forEach((arrival, index) => {
        const held = locations[index];
        if (held) giveStanding(arrival, held.segment, held.place);
        else absent.push(arrival);
      });
    }
    for (const [tier, own] of Map.groupBy(absent, (arrival) => arrival.tier)) await this.#append(tier, own);
  }

  async #append(tier: Tier, arrivals: Arrival[]): Promise<void> {
    for (let rest = arrivals, failures = 0; rest.length > 0;) {
      const segment = this.#head(tier, rest[0]!) ?? (await this.#segments.create(tier));
      let room = this.#roomIn(segment);
      const fitting = rest.findIndex((arrival) => (room -= diskCostOf(plainLength(arrival))) < 0);
      const run = fitting < 0 ? rest : rest.slice(0, Math.max(1, fitting));
      const places = await this.#segments.attempt(segment, () => segment.append(run, this.advance(1)));
      if (!places && ++failures === mostFailedFiles)
        throw new Error('block files are damaged as fast as they are made');
      places?.forEach((place, index) => giveStanding(run[index]!, segment, place));
      rest = rest.slice(places?.length ?? 0);
    }
  }

  #head(tier: Tier, first: Arrival): Segment | undefined {
    const inTier = this.#segments.open.filter(
      ({ summary, takesBlocks }) => takesBlocks && summary.tier === tier,
    );
    const newest = inTier.sort((a, b) => b.number - a.number)[0];
    return newest && this.#roomIn(newest) >= diskCostOf(plainLength(first)) ? newest : undefined;
  }

  #roomIn(segment: Segment): number {
    return (
      Math.min(this.#space.segmentBytes, segment.file.roomBytes) -
      Math.max(segment.diskBytes, emptySegmentBytes)
    );
  }
}

function merged(copies: Arrival[]): Arrival {
  return copies.length === 1 ? copies[0]! : { ...copies[0]!, passes: copies.flatMap(({ passes }) => passes) };
}

function giveStanding({ hits, passes }: Arrival, segment: Segment, place: Place): void {
  for (let hit = 0; hit < hits; hit++) segment.hits.add(place);
  for (const pass of passes) pass.mark(segment, place);
}
