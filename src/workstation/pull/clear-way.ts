import { chmodSync, lstatSync, mkdirSync, renameSync, rmdirSync, unlinkSync, type Stats } from 'node:fs';
import { dirname, join } from 'node:path';
import { isoTime } from '../../base/clock.ts';
import { systemCode } from '../../base/errors.ts';
import type { Entry, FileEntry } from '../../protocol/entries.ts';
import { machineLabel } from '../account/device.ts';
import { flush } from '../folder/flush.ts';
import { byPath, childOf, foldersHolding, nameOf, parentOf } from '../folder/paths.ts';
import { identifyFile } from '../folder/read-file.ts';
import { isExecutable, stampOf } from '../folder/stamp.ts';
import { identityOf, type Synced } from '../folder/state.ts';
import type { LocalItem } from '../folder/tree.ts';
import { pacer } from '../pace.ts';
import { describeConflict, problemOf } from '../report.ts';
import { conflictName } from './conflict-name.ts';
import { withExecutable } from './metadata.ts';
import type { Plan, Site } from './plan.ts';
import { partialFolder } from './staging.ts';

/**
 * Compares the hub's newer entries with the disk, and does all that needs no block: it removes what was
 * deleted, accepts what is already the same, and names or settles conflicts. What it changed on the disk is durable,
 * and recorded, when it resolves.
 */
export function clearWay(site: Site, entries: readonly Entry[], keepBoth: boolean): Promise<Plan> {
  return new Clearing(site, entries, keepBoth).run();
}

class Clearing {
  readonly #site: Site;
  readonly #entries: Entry[];
  readonly #keepBoth: boolean;
  readonly #wantedRoots: Set<string>;
  readonly #plan: Plan = { files: [], folders: [], donors: [] };
  /** Entries with no file in their place, which still need a look at what is above them. */
  readonly #additions: Entry[] = [];
  readonly #foldersToEmpty: string[] = [];
  readonly #removedFiles: string[] = [];
  readonly #changedFolders = new Set<string>();
  readonly #inConflict = new Set<string>();

  constructor(site: Site, entries: readonly Entry[], keepBoth: boolean) {
    this.#site = site;
    this.#entries = entries.toSorted(byPath);
    this.#keepBoth = keepBoth;
    this.#wantedRoots = new Set(entries.map(identityOf));
  }

  async run(): Promise<Plan> {
    const { folder } = this.#site;
    // If this is cut short, what it removed must read as not yet pulled, and never as deleted by the user.
    const onlyAdds = !this.#entries.some(({ path }) => folder.state.at(path).synced);
    if (!onlyAdds) await folder.state.save();
    await this.#forEach(this.#entries, (entry) => this.#compare(entry));
    this.#removeEmptyFolders();
    await this.#forEach(this.#additions, (entry) => this.#admit(entry));
    await flush(folder.root, [], this.#changedFolders);
    if (!onlyAdds || this.#changedFolders.size > 0) await folder.state.save();
    return this.#plan;
  }

  async #forEach(entries: Entry[], step: (entry: Entry) => Promise<void> | void): Promise<void> {
    const { signal, outcome } = this.#site;
    const breathe = pacer(signal);
    for (const entry of entries) {
      await breathe();
      try {
        await step(entry);
      } catch (error) {
        signal?.throwIfAborted();
        outcome.failed.push(problemOf(entry.path, error));
      }
    }
  }

  #compare(entry: Entry): Promise<void> | void {
    const { folder, tree } = this.#site;
    const local = tree.find(entry.path);
    if (local?.kind === 'file') return this.#compareFile(entry, local);
    if (local?.kind === 'folder') {
      if (entry.kind === 'folder') return folder.state.agree(entry);
      if (folder.state.at(entry.path).synced?.kind === 'folder') this.#foldersToEmpty.push(entry.path);
    }
    this.#follow(entry);
  }

  /** Goes on with an entry whose path no longer holds a file. */
  #follow(entry: Entry): void {
    if (entry.kind === 'deleted') this.#site.folder.state.agree(entry);
    else this.#additions.push(entry);
  }

  async #compareFile(entry: Entry, local: LocalItem): Promise<void> {
    const { folder, signal } = this.#site;
    const { synced } = folder.state.at(entry.path);
    if (entry.kind === 'deleted' && synced?.kind !== 'file') return folder.state.agree(entry);
    const { root, stats, spans } = await identifyFile(
      local.location,
      lstatSync(local.location),
      synced,
      signal,
    );
    const base = synced && identityOf(synced);

    if (entry.kind === 'file' && (entry.content.root === root || entry.content.root === base)) {
      const stamp = this.#takeMode(local, stats, this.#executableAfter(entry, stats, synced));
      if (entry.content.root !== root) return folder.state.agree(entry); // The local edit is still to be sent.
      if (spans) folder.layouts.remember(entry.content, spans);
      return folder.state.agree(entry, stamp);
    }
    if (root !== base) {
      const location = this.#settle(local, describeConflict(entry.kind), entry.kind === 'deleted');
      if (!location) return;
      if (spans) this.#plan.donors.push({ location, spans });
    } else if (entry.kind === 'file') {
      const executable = this.#executableAfter(entry, stats, synced);
      const { mtimeMs } = entry;
      return void this.#plan.files.push({
        entry,
        mtimeMs,
        executable,
        mode: stats.mode,
        replaces: stampOf(stats),
      });
    } else {
      this.#removeFile(local, stats, root);
    }
    this.#follow(entry);
  }

  /** The hub's executable bit, unless it was changed here. */
  #executableAfter(entry: FileEntry, stats: Stats, synced: Synced | undefined): boolean {
    const changedHere = synced?.kind === 'file' && synced.executable !== isExecutable(stats);
    return changedHere ? isExecutable(stats) : entry.executable;
  }

  /** Gives the file's stamp, unless its mode had to change. */
  #takeMode({ location }: LocalItem, stats: Stats, executable: boolean): string | undefined {
    if (!this.#site.folder.rules.keepsExecutableBit || isExecutable(stats) === executable)
      return stampOf(stats);
    chmodSync(location, withExecutable(stats.mode, executable));
    return undefined;
  }

  /** A file whose blocks may be wanted is set aside instead, so that a move downloads nothing. */
  #removeFile(local: LocalItem, stats: Stats, root: string): void {
    const { folder } = this.#site;
    const { synced } = folder.state.at(local.path);
    if (stampOf(lstatSync(local.location)) !== stampOf(stats)) throw new Error('changed during the pull');
    if (this.#wantedRoots.has(root) || (synced?.kind === 'file' && synced.content.depth > 0)) {
      mkdirSync(partialFolder(folder), { recursive: true });
      const aside = join(partialFolder(folder), root);
      try {
        renameSync(local.location, aside);
        if (process.platform === 'win32') chmodSync(aside, 0o666); // It cannot sync a read-only file.
      } catch (error) {
        if (systemCode(error) !== 'EXDEV') throw error; // It lies in a volume of its own.
      }
    }
    // Also after a rename, which does nothing if both names are links to one file.
    if (lstatSync(local.location, { throwIfNoEntry: false })) unlinkSync(local.location);
    this.#removedFiles.push(local.path);
    this.#site.outcome.removed += 1;
    this.#noteGone(local);
  }

  #noteGone({ path, location }: LocalItem): void {
    this.#site.tree.forget(path);
    this.#site.folder.state.update(path, { synced: undefined });
    this.#changedFolders.add(dirname(location));
  }

  /** Deleted folders, and those that existed only for their files. One that holds unsent work stays. */
  #removeEmptyFolders(): void {
    const { folder, tree, outcome } = this.#site;
    const implied = foldersHolding([...this.#removedFiles, ...this.#foldersToEmpty])
      .values()
      .filter((path) => folder.state.at(path).synced?.kind !== 'folder');
    for (const path of Array.from(new Set([...this.#foldersToEmpty, ...implied]))
      .sort()
      .reverse()) {
      const local = tree.find(path);
      if (!local) continue;
      try {
        rmdirSync(local.location);
      } catch {
        continue;
      }
      outcome.removed += 1;
      this.#noteGone(local);
    }
  }

  #admit(entry: Entry): void {
    const { tree } = this.#site;
    const nearest = tree.nearest(entry.path);
    if (nearest.kind === 'link' || nearest.kind === 'special') {
      const what = nearest.kind === 'link' ? 'a link' : 'a device, a socket or a pipe';
      throw new Error(
        `${nearest.path === entry.path ? 'is' : `lies under ${nearest.path}, which is`} ${what} here`,
      );
    }
    if (nearest.kind === 'file' && !this.#settle(nearest, describeConflict('folder'))) return;
    if (nearest.kind === 'folder' && nearest.path === entry.path) {
      if (!this.#settle(nearest, 'is a folder here and a file at the hub')) return;
    }
    const rival = tree.claim(entry.path);
    if (rival) throw new Error(`collides with ${rival} on this file system. Rename one of them`);
    if (entry.kind === 'file')
      this.#plan.files.push({ entry, mtimeMs: entry.mtimeMs, executable: entry.executable });
    else this.#plan.folders.push(entry);
  }

  /** Names a conflict or, with `keepBoth`, makes the local side a new file and gives its location. */
  #settle(local: LocalItem, reason: string, staysInPlace = false): string | undefined {
    const { tree, outcome } = this.#site;
    const { path } = local;
    if (!this.#keepBoth) {
      if (!this.#inConflict.has(path)) outcome.conflicts.push({ path, reason });
      this.#inConflict.add(path);
      return undefined;
    }
    if (staysInPlace) {
      outcome.kept.push({ path, keptAs: path });
      return local.location;
    }
    const name = conflictName(nameOf(path), machineLabel(), isoTime(Date.now()).slice(0, 10), (candidate) => {
      const onDisk = lstatSync(join(dirname(local.location), candidate), { throwIfNoEntry: false });
      const { synced, incoming } = this.#site.folder.state.at(childOf(parentOf(path), candidate));
      return Boolean(onDisk ?? synced ?? incoming);
    });
    const keptAs = childOf(parentOf(path), name);
    const location = tree.locationOf(keptAs);
    renameSync(local.location, location);
    outcome.kept.push({ path, keptAs });
    const { state } = this.#site.folder;
    const { synced } = state.at(path);
    this.#noteGone(local);
    // A file stood in the place of a folder that the project still has, and that this pull brings back.
    if (local.kind === 'file' && synced?.kind === 'folder') state.update(path, { synced });
    return location;
  }
}
