import { watch, type FSWatcher } from 'node:fs';
import { join, sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { systemCode } from '../../base/errors.ts';
import { stateFolderName } from '../../protocol/entries.ts';
import type { Ignores } from '../folder/ignore.ts';
import { childOf } from '../folder/paths.ts';
import { listFolder, lstatIfAllowed } from '../folder/tree.ts';
import { pacer } from '../pace.ts';

export interface WatcherOptions {
  root: string;
  ignores: Ignores;
  /** Something happened at or under each of these paths, at about the same moment. */
  onChange: (paths: string[]) => void;
  /** Events may have been dropped. */
  onFlood: () => void;
  /** Some of the folder is not being watched. */
  onError: (error: unknown) => void;
}

/** A folder, its watch if it has one of its own, and its subfolders by their names on the disk. */
interface Branch {
  path: string;
  location: string;
  watcher?: FSWatcher;
  children: Map<string, Branch>;
}

const gatherMs = 15;
/** Linux queues 16,384 events by default, and Node says nothing when it drops more. */
const floodEvents = 10_000;
/** macOS and Windows watch a tree at once. On Linux, Node's recursive watch would take one for every file. */
const watchesTrees = process.platform === 'darwin' || process.platform === 'win32';

/** Tells which paths of a folder change. It is a hint: whatever it misses, a rescan finds. */
export class Watcher {
  readonly #options: WatcherOptions;
  readonly #top: Branch;
  readonly #closed = new AbortController();
  /** By location. `moved` means that it may have come or gone, and not just been written to. */
  #heard = new Map<string, { parent: Branch; name: string; moved: boolean }>();
  #events = 0;
  #work: Promise<void>;

  constructor(options: WatcherOptions) {
    this.#options = options;
    this.#top = { path: '', location: options.root, children: new Map() };
    this.#work = this.#cover(this.#top, pacer(undefined));
  }

  /** Resolves once every folder known so far is watched. */
  get ready(): Promise<void> {
    return this.#work;
  }

  /** Whether events have come that `onChange` has not been told of. */
  get hasNews(): boolean {
    return this.#heard.size > 0;
  }

  /** Resolves once `onChange` knows of every event that the system has queued by now. */
  async catchUp(): Promise<void> {
    // Between two immediates, the event loop is sure to read its queues.
    await setImmediate();
    await setImmediate();
    await this.#reportInTurn();
  }

  close(): void {
    this.#closed.abort();
    uncover(this.#top);
  }

  async #cover(branch: Branch, breathe: ReturnType<typeof pacer>): Promise<void> {
    await breathe();
    if (this.#closed.signal.aborted) return;
    try {
      // The watch comes first, so that a subfolder is either listed or heard of.
      branch.watcher = watch(branch.location, { recursive: watchesTrees }, (event, name) =>
        this.#hear(branch, name, event === 'rename'),
      ).on('error', this.#options.onError);
      if (watchesTrees) return;
      for (const { path, location, kind } of listFolder({ ...branch, kind: 'folder' }).items.values()) {
        if (kind !== 'folder' || this.#leavesOut(path, true)) continue;
        await this.#cover(sprout(branch, location.slice(branch.location.length + 1)), breathe);
      }
    } catch (error) {
      // A survey reports a folder that is closed to this user.
      if (!['ENOENT', 'ENOTDIR', 'EACCES'].includes(systemCode(error) ?? '')) this.#options.onError(error);
    }
  }

  #leavesOut(path: string, isFolder: boolean): boolean {
    return path.split('/', 1)[0] === stateFolderName || this.#options.ignores(path, isFolder);
  }

  #hear(parent: Branch, name: string | null, moved: boolean): void {
    if (name === null || (this.#events += 1) === floodEvents) this.#options.onFlood();
    if (!name) return;
    if (this.#heard.size === 0) setTimeout(() => void this.#reportInTurn(), gatherMs);
    const location = join(parent.location, name);
    this.#heard.set(location, { parent, name, moved: moved || (this.#heard.get(location)?.moved ?? false) });
  }

  #reportInTurn(): Promise<void> {
    return (this.#work = this.#work.then(() => this.#report()));
  }

  async #report(): Promise<void> {
    const heard = this.#heard;
    [this.#heard, this.#events] = [new Map(), 0];
    const breathe = pacer(undefined);
    const paths: string[] = [];
    for (const [location, { parent, name, moved }] of heard) {
      await breathe();
      if (this.#closed.signal.aborted) return;
      const isFolder = lstatIfAllowed(location)?.isDirectory() ?? false;
      const path = pathOf(parent, name);
      // Windows reports a write to a file as a change of its folder too.
      if ((isFolder && !moved) || this.#leavesOut(path, isFolder)) continue;
      paths.push(path);
      if (watchesTrees || !moved) continue;
      uncover(parent.children.get(name));
      parent.children.delete(name);
      if (isFolder && parent.watcher) await this.#cover(sprout(parent, name), breathe);
    }
    if (paths.length > 0 && !this.#closed.signal.aborted) this.#options.onChange(paths);
  }
}

function pathOf(parent: Branch, name: string): string {
  return childOf(parent.path, name.replaceAll(sep, '/').normalize('NFC'));
}

function sprout(parent: Branch, name: string): Branch {
  const branch = { path: pathOf(parent, name), location: join(parent.location, name), children: new Map() };
  parent.children.set(name, branch);
  return branch;
}

function uncover(branch: Branch | undefined): void {
  if (!branch) return;
  branch.watcher?.close();
  branch.watcher = undefined;
  for (const child of branch.children.values()) uncover(child);
}
