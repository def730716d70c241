import { Refusal } from '../../protocol/refusal.ts';

const maxWaiting = 1024;
/** Less than the silence that a client bears. */
const longestWaitMs = 15_000;

/** Memory that transfers share. Those that do not fit wait their turn, briefly. */
export class Allowance {
  #freeBytes: number;
  readonly #waiting = new Set<{ bytes: number; admit: () => void }>();

  constructor(bytes: number) {
    this.#freeBytes = bytes;
  }

  /** Dispose of the result, once, to give the bytes back. */
  async take(bytes: number): Promise<Disposable> {
    if (this.#waiting.size === 0 && bytes <= this.#freeBytes) this.#freeBytes -= bytes;
    else await this.#wait(bytes);
    return {
      [Symbol.dispose]: () => {
        this.#freeBytes += bytes;
        this.#admit();
      },
    };
  }

  async #wait(bytes: number): Promise<void> {
    const busy = new Refusal(
      'too_many_concurrent_reads',
      'The hub has too many transfers running. Try again soon.',
      {
        retryAfterMs: 2000,
      },
    );
    if (this.#waiting.size >= maxWaiting) throw busy;
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const waiter = { bytes, admit: resolve };
    this.#waiting.add(waiter);
    const timer = setTimeout(() => {
      this.#waiting.delete(waiter);
      reject(busy);
      this.#admit();
    }, longestWaitMs);
    await promise;
    clearTimeout(timer);
  }

  #admit(): void {
    for (const waiter of this.#waiting) {
      if (waiter.bytes > this.#freeBytes) return;
      this.#freeBytes -= waiter.bytes;
      this.#waiting.delete(waiter);
      waiter.admit();
    }
  }
}
