import { setImmediate } from 'node:timers/promises';

const longestTurnMs = 3;

/**
 * Files are read with blocking calls, which cost a fraction of the asynchronous ones. A loop of them awaits
 * `breathe()` so that sockets, timers and the abort signal still get their turn.
 */
export function pacer(signal: AbortSignal | undefined): () => Promise<void> | undefined {
  let turnEndsAt = performance.now() + longestTurnMs;
  return function breathe() {
    signal?.throwIfAborted();
    if (performance.now() < turnEndsAt) return undefined;
    return setImmediate().then(() => {
      turnEndsAt = performance.now() + longestTurnMs;
    });
  };
}

/** Runs `work` on every item, `width` at a time. After a failure it starts no more, and waits for the rest. */
export async function inParallel<T>(
  items: Iterable<T>,
  width: number,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const queue = Array.from(items).values();
  const failures: unknown[] = [];
  async function drain(): Promise<void> {
    for (const item of queue) {
      if (failures.length > 0) return;
      await work(item).catch((error: unknown) => failures.push(error));
    }
  }
  await Promise.all(Array.from({ length: width }, drain));
  if (failures.length > 0) throw failures[0];
}

/** Splits items into runs of at most `limit.count` items and, unless one item is larger, `limit.bytes`. */
export function* inRuns<T>(
  items: Iterable<T>,
  bytesOf: (item: T) => number,
  limit: { count: number; bytes: number },
): Generator<T[]> {
  let run: T[] = [];
  let bytes = 0;
  for (const item of items) {
    if (run.length === limit.count || (run.length > 0 && bytes + bytesOf(item) > limit.bytes)) {
      yield run;
      [run, bytes] = [[], 0];
    }
    run.push(item);
    bytes += bytesOf(item);
  }
  if (run.length > 0) yield run;
}
