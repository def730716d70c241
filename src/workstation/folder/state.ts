import { inBatches } from '../../base/lists.ts';
import type { Entry } from '../../protocol/entries.ts';
import { Journal } from './journal.ts';

export type LiveEntry = Exclude<Entry, { kind: 'deleted' }>;

/** What the folder and the hub last agreed on at a path. A file that still has its `stamp` is unchanged. */
export type Synced = LiveEntry & { stamp?: string };

/** How far the folder has read the project. */
export interface Head {
  epoch: string;
  /** Where the next listing goes on from. Null after `pull --at`, so that the next one is a full listing. */
  cursor: string | null;
  /** The highest sequence seen in this epoch, the folder's own commits included. */
  sequence: number;
  asOf: number;
}

interface PathState {
  synced?: Synced;
  /** The hub's newer entry, listed and not yet applied. */
  incoming?: Entry;
  /** What a commit that may have landed was putting there: see `identityOf`. */
  sending?: string;
}

type StateRecord = { head: Head } | { paths: [path: string, state: PathState][] };

const pathsPerRecord = 5000;

/** Equal for two entries that hold the same thing, whatever their times and modes. */
export function identityOf(entry: { kind: string; content?: { root: string } }): string {
  return entry.content?.root ?? entry.kind;
}

/** Every field is named, since a spread makes an object that is larger and slower. */
function syncedOf(entry: LiveEntry, stamp: string | undefined): Synced {
  if (entry.kind === 'folder') return { kind: 'folder', path: entry.path, version: entry.version };
  const { kind, path, version, content, executable, mtimeMs } = entry;
  return { kind, path, version, content, executable, mtimeMs, stamp };
}

/** A folder's memory of the project. Changes are in memory until `save`, which keeps all of them or none. */
export class FolderState {
  readonly #journal: Journal<StateRecord>;
  readonly #paths = new Map<string, PathState>();
  readonly #unsaved = new Set<string>();
  #head: Head | undefined;
  #savedHead: Head | undefined;
  #journalRows = 0;

  private constructor(path: string) {
    this.#journal = new Journal(path);
  }

  static async load(path: string): Promise<FolderState> {
    const state = new FolderState(path);
    for (const record of await state.#journal.read()) {
      state.#journalRows += rowsOf(record);
      if ('head' in record) state.#head = state.#savedHead = record.head;
      else for (const [name, value] of record.paths) state.#keep(name, value);
    }
    return state;
  }

  get head(): Head | undefined {
    return this.#head;
  }

  set head(head: Head) {
    this.#head = head;
  }

  at(path: string): PathState {
    return this.#paths.get(path) ?? {};
  }

  paths(): Iterable<string> {
    return this.#paths.keys();
  }

  *synced(): Generator<Synced> {
    for (const { synced } of this.#paths.values()) if (synced) yield synced;
  }

  *incoming(): Generator<Entry> {
    for (const { incoming } of this.#paths.values()) if (incoming) yield incoming;
  }

  /** Sets the fields given, and leaves the others. */
  update(path: string, fields: PathState): void {
    this.#keep(path, { ...this.#paths.get(path), ...fields });
    this.#unsaved.add(path);
  }

  /** Records that the folder and the hub now agree on an entry. */
  agree(entry: Entry, stamp?: string): void {
    this.#keep(entry.path, entry.kind === 'deleted' ? {} : { synced: syncedOf(entry, stamp) });
    this.#unsaved.add(entry.path);
  }

  #keep(path: string, state: PathState): void {
    if (state.synced || state.incoming || state.sending) this.#paths.set(path, state);
    else this.#paths.delete(path);
  }

  /** Durable once it resolves. Await one save before the next. */
  async save(): Promise<void> {
    if (this.#unsaved.size === 0 && this.#head === this.#savedHead) return;
    const mostlyStale = this.#journalRows + this.#unsaved.size > 1.5 * this.#paths.size + 1000;
    const rewrite = this.#journal.isEmpty || mostlyStale;
    const paths = Array.from(rewrite ? this.#paths.keys() : this.#unsaved);
    const head = this.#head;
    const records = this.#recordsOf(paths, head);
    this.#unsaved.clear();
    try {
      await (rewrite ? this.#journal.replace(records) : this.#journal.append(records));
    } catch (error) {
      for (const path of paths) this.#unsaved.add(path);
      throw error;
    }
    this.#savedHead = head;
    this.#journalRows = (rewrite ? 0 : this.#journalRows) + paths.length + 1;
  }

  /** The journal reads these before its first wait, so they are of one instant. */
  *#recordsOf(paths: string[], head: Head | undefined): Generator<StateRecord> {
    for (const batch of inBatches(paths, pathsPerRecord))
      yield { paths: batch.map((path) => [path, this.at(path)]) };
    if (head) yield { head };
  }
}

const rowsOf = (record: StateRecord): number => ('head' in record ? 1 : record.paths.length);
