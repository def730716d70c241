import type { Clock } from '../base/clock.ts';
import type { DataFolder } from '../store/index.ts';
import type { FaultLog } from '../engine/fault-log.ts';
import { Saved } from './saved.ts';
import { savedTimeSchema, TrustedClock, type Boot, type SavedTime } from './trusted-clock.ts';
import { savedUsageSchema, UsageLedger, type SavedUsage } from './usage.ts';

interface BookkeeperParts {
  folder: DataFolder;
  clock: Clock;
  boot: () => Boot | undefined;
  faults: FaultLog;
}

const lookEveryMs = 1000;
const saveEveryMs = 10_000;

/** Makes the trusted clock and the usage durable while there is traffic. An idle cache writes neither. */
export class Bookkeeper {
  readonly time: TrustedClock;
  readonly usage: UsageLedger;
  readonly #parts: BookkeeperParts;
  readonly #savedTime: Saved<SavedTime>;
  readonly #savedUsage: Saved<SavedUsage>;
  #expirySaved: { through: number; written: Promise<void> };

  constructor(parts: BookkeeperParts) {
    this.#parts = parts;
    this.#savedTime = new Saved(parts.folder, 'clock', savedTimeSchema);
    this.#savedUsage = new Saved(parts.folder, 'usage', savedUsageSchema);
    const saved = this.#savedTime.read();
    this.time = new TrustedClock(parts.clock, saved, parts.boot);
    this.usage = new UsageLedger(this.time, this.#savedUsage.read());
    this.#expirySaved = { through: saved?.expiredThrough ?? 0, written: Promise.resolve() };
  }

  /** Without a saved time the cache cannot tell which grants it has seen expire. */
  get hasSavedTime(): boolean {
    return this.#savedTime.read() !== undefined;
  }

  /** Calls `afterTraffic` each time that a spell of traffic ends. */
  async run(stopping: AbortSignal, afterTraffic: () => void): Promise<void> {
    const { clock } = this.#parts;
    let seen = 0;
    let saved = 0;
    let saveBy = Infinity;
    while (!stopping.aborted) {
      await clock.sleep(lookEveryMs, stopping);
      const { changes } = this.usage;
      const quiet = changes === seen;
      if (!quiet) saveBy = Math.min(saveBy, clock.monotonic() + saveEveryMs - lookEveryMs);
      seen = changes;
      if (changes === saved || !(quiet || clock.monotonic() >= saveBy)) continue;
      if (quiet) afterTraffic();
      saveBy = Infinity;
      if (await this.save()) saved = changes;
      else await clock.sleep(saveEveryMs, stopping);
    }
  }

  /** Says whether it worked. */
  async save(): Promise<boolean> {
    try {
      await Promise.all([
        this.#savedUsage.write(this.usage.snapshot()),
        this.#savedTime.write(this.time.snapshot()),
      ]);
      return true;
    } catch (error) {
      this.#parts.faults.report('saving state', error);
      return false;
    }
  }

  /** Writes once for a grant, however often it is shown. */
  rememberExpiry(expiresAt: number): Promise<void> {
    if (expiresAt > this.#expirySaved.through) {
      this.#expirySaved = { through: expiresAt, written: this.save().then(() => {}) };
    }
    return this.#expirySaved.written;
  }
}
