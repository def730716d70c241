import type { Block, BlockId } from '../protocol/block.ts';
import type { Signed } from '../protocol/signed.ts';
import type { PinPass } from '../store/index.ts';

/** Someone's need for blocks of one project. */
export interface Demand {
  projectId: string;
  ids: readonly BlockId[];
  /** A reader's. With none, the hub answers only for a pinned project. */
  grant?: Signed | undefined;
  /** For a reader, who gets each block as it comes. Anyone else waits until the blocks are stored. */
  deliver?: (block: Block) => void;
  pin?: PinPass;
  signal: AbortSignal;
}

export interface Waiter extends Demand {
  /** One of its blocks has been dealt with, or never will be. */
  settle(failure?: Error): void;
}

/** One block on its way, from the first demand for it until it is in the store. */
export interface Flight {
  projectId: string;
  id: BlockId;
  waiters: Waiter[];
  bytes?: Buffer;
  ended?: true;
}

/** The blocks on their way. A demand for one of them joins its flight, which is why each is fetched once. */
export class Flights {
  readonly #byKey = new Map<string, Flight>();

  /** Gives the flights that are new, for the caller to fly, and a promise of the first failure among all. */
  join(demand: Demand): { fresh: Flight[]; settled: Promise<Error | undefined> } {
    const { promise: settled, resolve } = Promise.withResolvers<Error | undefined>();
    const { projectId, ids, signal } = demand;
    let left = ids.length;
    let firstFailure: Error | undefined;
    const finish = (): void => {
      signal.removeEventListener('abort', finish);
      resolve(firstFailure);
    };
    const waiter: Waiter = {
      ...demand,
      settle(failure) {
        firstFailure ??= failure;
        if (--left === 0) finish();
      },
    };
    if (left === 0 || signal.aborted) return { fresh: [], settled: Promise.resolve(undefined) };
    signal.addEventListener('abort', finish);

    const fresh: Flight[] = [];
    for (const id of ids) {
      let flight = this.#byKey.get(projectId + id);
      if (!flight) {
        this.#byKey.set(projectId + id, (flight = { projectId, id, waiters: [] }));
        fresh.push(flight);
      }
      flight.waiters.push(waiter);
      if (flight.bytes) this.arrive(flight, flight.bytes);
    }
    return { fresh, settled };
  }

  /** Serves the waiting readers. The flight stays open, with its bytes, until `end`. */
  arrive(flight: Flight, bytes: Buffer): void {
    const readers = flight.waiters.filter(({ deliver }) => deliver);
    flight.bytes = bytes;
    flight.waiters = flight.waiters.filter(({ deliver }) => !deliver);
    for (const reader of readers) {
      if (!reader.signal.aborted) reader.deliver?.({ id: flight.id, bytes });
      reader.settle();
    }
  }

  end(flight: Flight, failure?: Error): void {
    flight.ended = true;
    this.#byKey.delete(flight.projectId + flight.id);
    for (const waiter of flight.waiters) waiter.settle(failure);
  }
}
