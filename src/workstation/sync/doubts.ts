import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { Refusal } from '../../protocol/refusal.ts';
import type { Folder } from '../folder/folder.ts';
import { isAtOrUnder } from '../folder/paths.ts';
import { readStored, store } from '../stored.ts';
import type { Backlog } from './backlog.ts';

/** Fewer files than this are deleted without a question, unless a volume took them. */
const manyFiles = 10;

const savedSchema = z.object({ mounts: z.array(z.string()) });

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
  /** The folder has just come back, and may be a copy that is not yet whole. */
  justReturned: boolean;

  private constructor(folder: Folder, backlog: Backlog, mounts: string[], justReturned: boolean) {
    this.#folder = folder;
    this.#backlog = backlog;
    this.#mounts = new Set(mounts);
    this.justReturned = justReturned;
  }

  static async load(folder: Folder, backlog: Backlog, justReturned: boolean): Promise<Doubts> {
    const saved = await readStored(mountsFile(folder), savedSchema);
    return new Doubts(folder, backlog, saved?.mounts ?? [], justReturned);
  }

  async noteMounts(folders: Iterable<string>): Promise<void> {
    const device = this.#deviceOf('');
    const before = this.#mounts.size;
    for (const path of folders) if ((this.#deviceOf(path) ?? device) !== device) this.#mounts.add(path);
    if (this.#mounts.size > before)
      await store(mountsFile(this.#folder), { mounts: Array.from(this.#mounts) });
  }

  /** Which of these deletions need the user's word. They are in the backlog, and none is half of a move. */
  among(paths: readonly string[], { anyMoved }: { anyMoved: boolean }): string[] {
    const unconfirmed = paths.filter((path) => !this.#backlog.at(path)?.confirmed);
    const { state } = this.#folder;
    const isMany = unconfirmed.filter((path) => state.at(path).synced?.kind === 'file').length >= manyFiles;
    const isGone = (path: string): boolean => this.#backlog.at(path)?.kind === 'deleted';
    const isEmptied = (): boolean =>
      !anyMoved && state.synced().every(({ kind, path }) => kind !== 'file' || isGone(path));
    if (isMany && (this.justReturned || isEmptied())) return unconfirmed;

    const device = this.#deviceOf('');
    const unmounted = new Set(
      this.#mounts.values().filter((path) => (this.#deviceOf(path) ?? device) === device),
    );
    return unconfirmed.filter(
      (path) =>
        this.#backlog.at(path)?.hold?.refusal.code === doubtfulDeletions.code || isAtOrUnder(path, unmounted),
    );
  }

  /** Once the user has said what is to become of an unmounted volume's files, its folder is like any other. */
  async forgetMounts(): Promise<void> {
    if (this.#mounts.size === 0) return;
    this.#mounts.clear();
    await store(mountsFile(this.#folder), { mounts: [] });
  }

  #deviceOf(path: string): number | undefined {
    try {
      return lstatSync(join(this.#folder.root, path), { throwIfNoEntry: false })?.dev;
    } catch {
      return undefined;
    }
  }
}

const mountsFile = (folder: Folder): string => join(folder.stateFolder, 'mounts.json');
