import { minuteMs, secondMs } from '../../base/clock.ts';
import type { Hub } from './hub.ts';

/** Work that the hub does by itself. A crash or a second replica can overlap two runs, so it must bear that. */
export interface Chore {
  name: string;
  /**
   * With this, one replica runs it once in each such span. Without it, every replica runs it each second and
   * when woken: that suits a queue whose rows are claimed one by one.
   */
  everyMs?: number;
  /** Returns soon after `signal` aborts. */
  run(hub: Hub, signal: AbortSignal): Promise<void>;
}

/** How soon a scheduled chore is tried again after it failed, or after its replica died. */
const retryAfterMs = 10 * minuteMs;

export class Background {
  readonly #stopping = new AbortController();
  readonly #pauses = new Map<string, AbortController>();
  readonly #loops: Promise<void>[] = [];
  readonly #runs = new Map<string, Promise<unknown>>();
  /** The chores whose last run failed, with the error. */
  readonly failures = new Map<string, unknown>();

  start(hub: Hub, chores: readonly Chore[]): void {
    for (const chore of chores) this.#loops.push(this.#loop(hub, chore));
  }

  /** Has this replica run a chore without waiting out the second. Call it after the commit that made the work. */
  wake(name: string): void {
    this.#pauses.get(name)?.abort();
  }

  /** Resolves once the runs that are under way have ended. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#runs.values());
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    for (const pause of this.#pauses.values()) pause.abort();
    await Promise.all(this.#loops);
  }

  async #loop(hub: Hub, chore: Chore): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      const pause = new AbortController();
      this.#pauses.set(chore.name, pause);
      // Timed from before the run, so that time which passes during it counts.
      const paused = hub.clock.sleep(Math.min(chore.everyMs ?? secondMs, minuteMs), pause.signal);
      const run = runIfDue(hub, chore, signal);
      this.#runs.set(chore.name, run);
      try {
        if (await run) this.failures.delete(chore.name);
      } catch (err) {
        if (!this.failures.has(chore.name))
          hub.log.error({ err, chore: chore.name }, 'background work failed');
        this.failures.set(chore.name, err);
      }
      await paused;
    }
  }
}

async function runIfDue(hub: Hub, chore: Chore, signal: AbortSignal): Promise<boolean> {
  const { name, everyMs } = chore;
  if (everyMs === undefined) {
    await chore.run(hub, signal);
    return true;
  }
  const startedAt = hub.clock.now();
  const due_at = startedAt + Math.min(everyMs, retryAfterMs);
  const claimed = await hub.db
    .insertInto('chores')
    .values({ name, due_at })
    .onConflict((conflict) =>
      conflict.column('name').doUpdateSet({ due_at }).where('chores.due_at', '<=', startedAt),
    )
    .returning('name')
    .executeTakeFirst();
  if (!claimed) return false;
  await chore.run(hub, signal);
  if (!signal.aborted) {
    await hub.db
      .updateTable('chores')
      .set({ due_at: startedAt + everyMs })
      .where('name', '=', name)
      .execute();
  }
  return true;
}
