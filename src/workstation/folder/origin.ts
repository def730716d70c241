import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { readStored, store } from '../stored.ts';
import { stampOf } from './stamp.ts';

const savedSchema = z.object({ lock: z.string() });

/** Tells a folder from a copy of it, which may not be whole, by the stamp of its lock file. No copy shares that. */
export class Origin {
  readonly #file: string;
  readonly #lock: string;
  #savedLock: string | undefined;

  private constructor(stateFolder: string) {
    this.#file = join(stateFolder, 'origin.json');
    this.#lock = stampOf(lstatSync(join(stateFolder, 'lock')));
  }

  static async load(stateFolder: string): Promise<Origin> {
    const origin = new Origin(stateFolder);
    origin.#savedLock = (await readStored(origin.#file, savedSchema))?.lock;
    if (origin.#savedLock === undefined) await origin.adopt();
    return origin;
  }

  get isCopy(): boolean {
    return this.#savedLock !== this.#lock;
  }

  /** From now on this counts as the folder itself. */
  async adopt(): Promise<void> {
    if (!this.isCopy) return;
    await store(this.#file, { lock: this.#lock });
    this.#savedLock = this.#lock;
  }
}
