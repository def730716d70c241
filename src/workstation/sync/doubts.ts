import { join } from 'node:path';
import { z } from 'zod';
import { Refusal } from '../../protocol/refusal.ts';
import type { Folder } from '../folder/folder.ts';
import type { Ignores } from '../folder/ignore.ts';
import { isAtOrUnder, parentOf } from '../folder/paths.ts';
import { stampOf } from '../folder/stamp.ts';
import { lstatIfAllowed } from '../folder/tree.ts';
import { readStored, store } from '../stored.ts';
import type { Backlog } from './backlog.ts';

/** Fewer files than this are deleted without a question, unless a volume took them. */
const manyFiles = 10;

/** What `rm -r *`, or selecting all in a file manager, leaves behind. */
const hiddenAtTop = /^(\.|(desktop\.ini|thumbs\.db)$)/i;

/** `lock` is the stamp of the folder's lock file, which no copy of the folder shares. */
const savedSchema = z.object({ mounts: z.array(z.string()), lock: z.string().optional() });
type Saved = z.infer<typeof savedSchema>;

export const doubtfulDeletions = new Refusal(
  'confirmation_required',
  'So much has gone at once that it may be an accident or an unmounted volume, so nothing was deleted at the hub. ' +
    'Run office-cache sync confirm to delete it for everyone, or office-cache sync restore to bring it back.',
);

/** Tells deletions that a person made from those that only look like it. */
export class Doubts {
  readonly #folder: Folder;
  readonly #backlog: Backlog;
  /** Subfolders that were seen to be volumes of their own. */
  readonly #mounts: Set<string>;
  readonly #lock: string | undefined;
  #savedLock: string | undefined;
  /** The folder has just come back or is new in this place, and may be a copy that is not yet whole. */
  justReturned: boolean;

  private constructor(folder: Folder, backlog: Backlog, saved: Saved | undefined, justReturned: boolean) {
    this.#folder = folder;
    this.#backlog = backlog;
    this.#mounts = new Set(saved?.mounts);
    const lock = lstatIfAllowed(join(folder.stateFolder, 'lock'));
    this.#lock = lock && stampOf(lock);
    this.#savedLock = saved?.lock;
    this.justReturned = justReturned || (saved?.lock ?? this.#lock) !== this.#lock;
  }

  static async load(folder: Folder, backlog: Backlog, justReturned: boolean): Promise<Doubts> {
    const saved = await readStored(mountsFile(folder), savedSchema);
    return new Doubts(folder, backlog, saved, justReturned);
  }

  get isUnsaved(): boolean {
    return !this.justReturned && this.#savedLock !== this.#lock;
  }

  /** From now on this counts as the folder itself. Save the backlog first, for the doubts that it holds. */
  save(): Promise<void> {
    this.#savedLock = this.#lock;
    return this.#store();
  }

  #store(): Promise<void> {
    return store(mountsFile(this.#folder), { mounts: Array.from(this.#mounts), lock: this.#savedLock });
  }

  async noteMounts(folders: Iterable<string>): Promise<void> {
    const device = this.#deviceOf('');
    const before = this.#mounts.size;
    for (const path of folders)
      if ((this.#deviceOf(path) ?? device) !== device && this.#isMounted(path)) this.#mounts.add(path);
    if (this.#mounts.size > before) await this.#store();
  }

  /** Which of these deletions need the user's word. They are in the backlog, and none is half of a move. */
  among(paths: readonly string[], { anyMoved, ignores }: { anyMoved: boolean; ignores: Ignores }): string[] {
    const unconfirmed = paths.filter((path) => !this.#backlog.at(path)?.confirmed);
    const { state } = this.#folder;
    const isMany = unconfirmed.filter((path) => state.at(path).synced?.kind === 'file').length >= manyFiles;
    const isGone = (path: string): boolean => this.#backlog.at(path)?.kind === 'deleted';
    const isEmptied = (): boolean => {
      const files = Array.from(state.synced()).filter(
        ({ kind, path }) => kind === 'file' && !ignores(path, false),
      );
      const shown = files.filter(({ path }) => !hiddenAtTop.test(path));
      return !anyMoved && (shown.length > 0 ? shown : files).every(({ path }) => isGone(path));
    };
    if (isMany && (this.justReturned || isEmptied())) return unconfirmed;

    const unmounted = this.unmounted();
    return unconfirmed.filter(
      (path) =>
        this.#backlog.at(path)?.hold?.refusal.code === doubtfulDeletions.code || isAtOrUnder(path, unmounted),
    );
  }

  /** Subfolders that were volumes of their own, and are not now. */
  unmounted(): Set<string> {
    return new Set(this.#mounts.values().filter((path) => !this.#isMounted(path)));
  }

  /** Once the user has said what is to become of an unmounted volume's files, its folder is like any other. */
  async forgetMounts(): Promise<void> {
    if (this.#mounts.size === 0) return;
    this.#mounts.clear();
    await this.#store();
  }

  #isMounted(path: string): boolean {
    const device = this.#deviceOf(path);
    return device !== undefined && device !== this.#deviceOf(parentOf(path));
  }

  #deviceOf(path: string): number | undefined {
    return lstatIfAllowed(join(this.#folder.root, path))?.dev;
  }
}

const mountsFile = (folder: Folder): string => join(folder.stateFolder, 'mounts.json');
