import type { Clock } from './clock.ts';

/** Lets one loop sleep until it is wanted. A ring that comes while it is awake ends its next sleep at once. */
export class Wakeup {
  readonly #clock: Clock;
  readonly #stopping: AbortSignal;
  #rung = new AbortController();

  constructor(clock: Clock, stopping: AbortSignal) {
    this.#clock = clock;
    this.#stopping = stopping;
    stopping.addEventListener('abort', () => this.ring());
  }

  ring(): void {
    this.#rung.abort();
  }

  async sleep(ms = Infinity): Promise<void> {
    if (!this.#stopping.aborted) await this.#clock.sleep(ms, this.#rung.signal);
    this.forgetRing();
  }

  forgetRing(): void {
    this.#rung = new AbortController();
  }
}
