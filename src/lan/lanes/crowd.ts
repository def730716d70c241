/** The most connections that a cache holds on each lane. */
export const maxConnectionsPerLane = 1024;

export interface Seat {
  /** The peer has shown a good grant, so no newcomer takes its place. */
  reserve(): void;
  leave(): void;
}

/**
 * Bounds the connections of one lane. When it is full, the peer that has gone longest without a grant gives way,
 * so that connections which are opened and left cannot lock readers out. That may be the newcomer itself.
 */
export class Crowd {
  readonly #limit: number;
  readonly #seats = new Set<() => void>();
  /** Oldest first. */
  readonly #strangers = new Set<() => void>();

  constructor(limit = maxConnectionsPerLane) {
    this.#limit = limit;
  }

  /** `close` ends the connection. It must be a function of its own. */
  enter(close: () => void): Seat {
    this.#seats.add(close);
    this.#strangers.add(close);
    const [oldest] = this.#strangers;
    if (oldest && this.#seats.size > this.#limit) {
      this.#remove(oldest);
      oldest();
    }
    return { reserve: () => void this.#strangers.delete(close), leave: () => this.#remove(close) };
  }

  closeAll(): void {
    for (const close of this.#seats) close();
  }

  #remove(close: () => void): void {
    this.#seats.delete(close);
    this.#strangers.delete(close);
  }
}
