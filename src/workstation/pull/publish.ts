import { lstatSync, mkdirSync, renameSync } from 'node:fs';
import { dirname } from 'node:path';
import { systemClock } from '../../base/clock.ts';
import { systemCode } from '../../base/errors.ts';
import type { Entry } from '../../protocol/entries.ts';
import { flush } from '../folder/flush.ts';
import { foldersAbove, foldersHolding, parentOf } from '../folder/paths.ts';
import { settledStampOf, stampOf } from '../folder/stamp.ts';
import { pacer } from '../pace.ts';
import { describeConflict, problemOf } from '../report.ts';
import type { Parcel, StagedFile } from './parcels.ts';
import type { Site } from './plan.ts';
import { stageWithin } from './staging.ts';

const roundEveryMs = 1000;
/** On Windows a virus scanner or an indexer often holds a file for a moment. */
const heldOpenWaitsMs = [20, 100, 400];

/**
 * Moves whole files into the folder, in rounds. A round flushes its files, renames them, flushes their folders
 * and only then records them. So a crash leaves no torn file, and no record of a file that is not there.
 */
export class Publisher {
  readonly #site: Site;
  readonly #finishing = new AbortController();
  readonly #rounds: Promise<void>;
  readonly #checkedFolders = new Set<string>();
  #ready: Parcel[] = [];

  constructor(site: Site) {
    this.#site = site;
    this.#rounds = this.#publishRegularly();
    this.#rounds.catch(() => {}); // `finish` throws it.
  }

  /** Takes a parcel that will get no further files. Those that are not whole are left out. */
  add(parcel: Parcel): void {
    this.#ready.push(parcel);
  }

  /** The last round, which also makes the project's new folders. */
  async finish(folders: readonly Entry[]): Promise<void> {
    this.#finishing.abort();
    await this.#rounds;
    await this.#publish(folders);
  }

  async #publishRegularly(): Promise<void> {
    const { signal } = this.#finishing;
    for (;;) {
      await systemClock.sleep(roundEveryMs, signal);
      if (signal.aborted) return;
      await this.#publish([]);
    }
  }

  async #publish(folders: readonly Entry[]): Promise<void> {
    const { folder, tree, outcome } = this.#site;
    const parcels = this.#ready;
    this.#ready = [];
    const whole = parcels.flatMap(({ files }) => files.filter(({ stats }) => stats));
    if (whole.length + folders.length === 0) return;
    await flush(
      folder.root,
      whole.map(({ staged }) => staged),
      new Set(),
    );

    this.#checkedFolders.clear();
    const movedTrees = new Set(parcels.filter((parcel) => this.#moveTree(parcel)));
    const placed = new Map<Entry, string | undefined>();
    const breathe = pacer(undefined);
    for (const file of whole) {
      if (file.inTree && movedTrees.has(file.parcel)) {
        placed.set(file.entry, settledStampOf(file.stats!));
        continue;
      }
      await breathe();
      await this.#moveFile(file, placed).catch((error: unknown) =>
        outcome.failed.push(problemOf(file.entry.path, error)),
      );
    }
    outcome.files += placed.size;
    for (const entry of folders) {
      try {
        this.#makeFolder(entry.path);
        placed.set(entry, undefined);
      } catch (error) {
        outcome.failed.push(problemOf(entry.path, error));
      }
    }

    const changed = ['', ...foldersHolding(placed.keys().map(({ path }) => path))];
    await flush(folder.root, [], new Set(changed.map((path) => tree.locationOf(path))));
    for (const [entry, stamp] of placed) folder.state.agree(entry, stamp);
    await folder.state.save();
  }

  /** False if something has taken the folder's place meanwhile. Its files then move one by one. */
  #moveTree({ tree }: Parcel): boolean {
    if (!tree) return false;
    try {
      this.#makeFolder(parentOf(tree.path));
      const location = this.#site.tree.locationOf(tree.path);
      if (lstatSync(location, { throwIfNoEntry: false })) return false;
      renameSync(tree.staged, location);
      return true;
    } catch {
      return false;
    }
  }

  async #moveFile(file: StagedFile, placed: Map<Entry, string | undefined>): Promise<void> {
    const { folder, tree } = this.#site;
    const { path } = file.entry;
    this.#makeFolder(parentOf(path));
    try {
      await this.#rename(file, placed);
    } catch (error) {
      if (systemCode(error) !== 'EXDEV') throw error;
      // Its place is in a volume of its own, which no rename reaches and the round's flush may not.
      const parent = dirname(tree.locationOf(path));
      using copy = await stageWithin(parent, file.staged, file, folder.rules);
      await this.#rename({ ...file, staged: copy.staged, stats: copy.stats }, placed);
      await flush(parent, [], new Set(foldersAbove(path).map((above) => tree.locationOf(above))));
    }
  }

  async #rename(
    { entry, staged, replaces, stats }: StagedFile,
    placed: Map<Entry, string | undefined>,
  ): Promise<void> {
    const location = this.#site.tree.locationOf(entry.path);
    for (let attempt = 0; ; attempt += 1) {
      const present = lstatSync(location, { throwIfNoEntry: false });
      if (present && stampOf(present) !== replaces) {
        return void this.#site.outcome.conflicts.push({ path: entry.path, reason: describeConflict('file') });
      }
      try {
        renameSync(staged, location);
        break;
      } catch (error) {
        const waitMs = heldOpenWaitsMs[attempt];
        if (waitMs === undefined || !['EBUSY', 'EPERM'].includes(systemCode(error) ?? '')) throw error;
        await systemClock.sleep(waitMs);
      }
    }
    // The rename changed the stamp. The new one counts only if nobody has written to the file since.
    const moved = lstatSync(location);
    placed.set(entry, moved.mtimeMs === stats?.mtimeMs ? settledStampOf(moved) : undefined);
  }

  /** Makes a folder and those above it. It refuses to go through a link. */
  #makeFolder(path: string): void {
    if (path === '' || this.#checkedFolders.has(path)) return;
    this.#makeFolder(parentOf(path));
    const location = this.#site.tree.locationOf(path);
    const present = lstatSync(location, { throwIfNoEntry: false });
    if (!present) mkdirSync(location);
    else if (!present.isDirectory()) throw new Error(`needs ${path} to be a folder, and here it is not one`);
    this.#checkedFolders.add(path);
  }
}
