import type { Want } from '../../protocol/frames.ts';

export interface OpenWant extends Want {
  tag: number;
  heldOnly: boolean;
}

export interface WantBatch {
  wants: OpenWant[];
  bytes: number;
}

/** Wants in order of arrival. */
export class WantQueue {
  #wants: OpenWant[] = [];
  bytes = 0;

  get length(): number {
    return this.#wants.length;
  }

  push(want: OpenWant): void {
    this.#wants.push(want);
    this.bytes += want.maxBytes;
  }

  /** The oldest wants that fit the bounds, and always the first. */
  take(maxBytes: number, maxCount = Infinity): WantBatch {
    let count = 0;
    let bytes = 0;
    for (const want of this.#wants) {
      if (count > 0 && (count >= maxCount || bytes + want.maxBytes > maxBytes)) break;
      count += 1;
      bytes += want.maxBytes;
    }
    this.bytes -= bytes;
    return { wants: this.#wants.splice(0, count), bytes };
  }
}
