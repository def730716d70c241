import { minuteMs, systemClock, type Clock } from '../../base/clock.ts';
import type { Orders } from '../../protocol/orders.ts';
import { parseHours, withinHours, type Hours } from '../../settings/hours.ts';

export type WarmingLimits = Orders['warming'];

interface PacerParts {
  clock: Clock;
  time: { now(): number };
  readersQuietMs: () => number;
}

const maxRequests = 3;
/** Requests are sized to take about this long, so that the line is soon free for a reader. */
const requestMs = 1000;
const smallestRequestBytes = 256 * 1024;
const largestRequestBytes = 8 * 1024 * 1024;
/** Readers leave gaps between their requests. Warming keeps out of any shorter than this, in real time. */
const readersQuietForMs = 500;

/** Says when warming may use the line: within its hours, under its rate, and while no reader is waiting. */
export class Pacer {
  limits: WarmingLimits = { bytesPerSecond: null, hours: null, timeZone: 'UTC' };
  readonly #parts: PacerParts;
  /** Those who wait, in order. */
  readonly #line = new Set<object>();
  #changed = new AbortController();
  #hours: Hours | undefined;
  #requests = 0;
  #requestBytes = smallestRequestBytes;
  /** When the bytes asked for so far are paid off at the allowed rate. */
  #paidUpAt = -Infinity;

  constructor(parts: PacerParts) {
    this.#parts = parts;
  }

  limit(limits: WarmingLimits): void {
    if (limits.bytesPerSecond !== this.limits.bytesPerSecond) this.#paidUpAt = -Infinity;
    this.#hours = limits.hours === null ? undefined : parseHours(limits.hours);
    this.limits = limits;
    this.#wakeAll();
  }

  get withinHours(): boolean {
    return !this.#hours || withinHours(this.#hours, this.#parts.time.now(), this.limits.timeZone);
  }

  /** How much to ask for at once. */
  get requestBytes(): number {
    return Math.min(this.#requestBytes, (this.limits.bytesPerSecond || Infinity) / 4);
  }

  /** Waits for the turn of a request for `bytes`. Call what it gives when that request has ended. */
  async turn(bytes: number, signal: AbortSignal): Promise<() => void> {
    const place = {};
    this.#line.add(place);
    try {
      while (await this.#waitIfNeeded(place, signal)) signal.throwIfAborted();
    } finally {
      this.#line.delete(place);
      this.#wakeAll();
    }
    const { bytesPerSecond } = this.limits;
    if (bytesPerSecond) this.#paidUpAt = this.#parts.clock.monotonic() + (1000 * bytes) / bytesPerSecond;
    this.#requests += 1;
    const startedAt = performance.now();
    return () => {
      const fitting = (bytes * requestMs) / (performance.now() - startedAt);
      const bounded = Math.min(fitting, 2 * this.#requestBytes, largestRequestBytes);
      this.#requestBytes = Math.max(smallestRequestBytes, bounded);
      this.#requests -= 1;
      this.#wakeAll();
    };
  }

  /** Says whether it waited. */
  async #waitIfNeeded(place: object, signal: AbortSignal): Promise<boolean> {
    const { clock, readersQuietMs } = this.#parts;
    const interrupted = AbortSignal.any([signal, this.#changed.signal]);
    const debtMs = this.#paidUpAt - clock.monotonic();
    const isNext = this.#line.values().next().value === place && this.#requests < maxRequests;
    if (!isNext || !this.withinHours) await clock.sleep(minuteMs, interrupted);
    else if (debtMs > 0) await clock.sleep(debtMs, interrupted);
    else if (readersQuietMs() < readersQuietForMs) await systemClock.sleep(readersQuietForMs, interrupted);
    else return false;
    return true;
  }

  #wakeAll(): void {
    this.#changed.abort();
    this.#changed = new AbortController();
  }
}
