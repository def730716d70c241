import { maxBlockBytes } from '../../protocol/block.ts';

interface Slab {
  bytes: Buffer;
  used: number;
  holds: number;
}

/** Memory for arriving blocks that is used again and again, since a fresh buffer a block keeps the collector busy. */
export class Arena {
  readonly #slabs = new Map<ArrayBufferLike, Slab>();
  readonly #free: Slab[] = [];
  #current: Slab | undefined;

  /** The memory that cannot be reused until something is released. */
  get heldBytes(): number {
    return (this.#slabs.size - this.#free.length) * maxBlockBytes;
  }

  take(length: number): Buffer {
    let slab = this.#current;
    if (!slab || slab.used + length > maxBlockBytes) slab = this.#current = this.#free.pop() ?? this.#grow();
    slab.holds += 1;
    slab.used += length;
    return slab.bytes.subarray(slab.used - length, slab.used);
  }

  release(taken: Buffer): void {
    const slab = this.#slabs.get(taken.buffer);
    if (!slab || --slab.holds > 0) return;
    slab.used = 0;
    if (slab !== this.#current) this.#free.push(slab);
  }

  #grow(): Slab {
    const slab = { bytes: Buffer.allocUnsafeSlow(maxBlockBytes), used: 0, holds: 0 };
    this.#slabs.set(slab.bytes.buffer, slab);
    return slab;
  }
}
