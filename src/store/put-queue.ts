import type { BlockId } from '../protocol/block.ts';
import type { Arrival } from './appender.ts';
import { diskCostOf, plainLength } from './pack.ts';

/** `busy`: the disk is behind, so try later or go without. `paused`: see `stats().cachingPaused`. */
export type PutResult = 'stored' | 'busy' | 'paused' | 'over_pin_budget';

interface Put {
  arrivals: Arrival[];
  /** How many have been written. */
  done: number;
  resolve: (result: PutResult) => void;
}

const mostQueuedBytes = 64 * 1024 * 1024;
/** What a queued block takes in memory beside its bytes. It bounds the count of tiny blocks. */
const entryBytes = 1024;
const mostBlocksPerCommit = 2048;

export const costOf = (arrival: Arrival): number => diskCostOf(plainLength(arrival));

/** Sealed blocks that wait for the disk. They can be read meanwhile. */
export class PutQueue {
  #puts: Put[] = [];
  readonly #byName = new Map<string, Arrival>();
  #bytes = 0;
  /** The disk space that the queued blocks of pins will take. */
  pinnedCost = 0;

  get isEmpty(): boolean {
    return this.#puts.length === 0;
  }

  hasRoomFor(blocks: number, bytes: number): boolean {
    return this.#bytes + blocks * entryBytes + bytes <= mostQueuedBytes;
  }

  get(projectId: string, id: BlockId): Arrival | undefined {
    return this.#byName.size === 0 ? undefined : this.#byName.get(id + projectId);
  }

  *#waiting(): Generator<Arrival> {
    for (const { arrivals, done } of this.#puts)
      for (let index = done; index < arrivals.length; index++) yield arrivals[index]!;
  }

  add(arrivals: Arrival[]): Promise<PutResult> {
    for (const arrival of arrivals) {
      this.#byName.set(arrival.id + arrival.projectId, arrival);
      this.#count(arrival, 1);
    }
    return new Promise((resolve) => this.#puts.push({ arrivals, done: 0, resolve }));
  }

  /** The oldest blocks, up to `bytes` of disk but at least one. They stay queued until `finish`. */
  peek(bytes: number): Arrival[] {
    const batch: Arrival[] = [];
    for (const arrival of this.#waiting()) {
      bytes -= costOf(arrival);
      if (batch.length === mostBlocksPerCommit || (bytes < 0 && batch.length > 0)) break;
      batch.push(arrival);
    }
    return batch;
  }

  /** Takes the oldest `count` blocks off the queue. A put resolves with its last block. */
  finish(count: number, result: PutResult): void {
    let finished = 0;
    for (const put of this.#puts) {
      for (; count > 0 && put.done < put.arrivals.length; count--) this.#forget(put.arrivals[put.done++]!);
      if (put.done < put.arrivals.length) break;
      put.resolve(result);
      finished += 1;
    }
    this.#puts = this.#puts.slice(finished);
  }

  /** Withdraws blocks that are being dropped, so that they are not written afterwards. */
  withdraw(isDropped: (arrival: Arrival) => boolean): void {
    for (const put of this.#puts) {
      const waiting = put.arrivals.slice(put.done);
      for (const arrival of waiting.filter(isDropped)) this.#forget(arrival);
      [put.arrivals, put.done] = [waiting.filter((arrival) => !isDropped(arrival)), 0];
    }
    this.finish(0, 'stored');
  }

  #forget(arrival: Arrival): void {
    const name = arrival.id + arrival.projectId;
    if (this.#byName.get(name) === arrival) this.#byName.delete(name);
    this.#count(arrival, -1);
  }

  #count(arrival: Arrival, sign: number): void {
    this.#bytes += sign * (entryBytes + plainLength(arrival));
    if (arrival.tier === 'pinned') this.pinnedCost += sign * costOf(arrival);
  }
}
