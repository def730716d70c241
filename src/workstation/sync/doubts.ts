import { Refusal } from '../../protocol/refusal.ts';
import type { Folder } from '../folder/folder.ts';
import type { Ignores } from '../folder/ignore.ts';
import { isAtOrUnder } from '../folder/paths.ts';
import type { FolderState } from '../folder/state.ts';
import { filesAmong, manyFiles } from '../push/accidents.ts';
import type { Backlog } from './backlog.ts';

export const doubtfulDeletions = new Refusal(
  'confirmation_required',
  'So much has gone at once that it may be an accident or an unmounted volume, so nothing was deleted at the hub. ' +
    'Run office-cache sync confirm to delete it for everyone, or office-cache sync restore to bring it back.',
);

/** What `rm -r *`, or selecting all in a file manager, leaves behind. */
const hiddenAtTop = /^(\.|(desktop\.ini|thumbs\.db)$)/i;

/** Whether every synced file has gone, but for those that a person would not see. */
function isEmptied(state: FolderState, ignores: Ignores, isGone: (path: string) => boolean): boolean {
  const files = Array.from(
    state.synced().filter(({ kind, path }) => kind === 'file' && !ignores(path, false)),
  );
  const shown = files.filter(({ path }) => !hiddenAtTop.test(path));
  return (shown.length > 0 ? shown : files).every(({ path }) => isGone(path));
}

/** Tells deletions that a person made from those that only look like it. */
export class Doubts {
  readonly #folder: Folder;
  readonly #backlog: Backlog;
  /** The folder has just come back or is new in this place, and may be a copy that is not yet whole. */
  justReturned: boolean;

  constructor(folder: Folder, backlog: Backlog, justReturned: boolean) {
    this.#folder = folder;
    this.#backlog = backlog;
    this.justReturned = justReturned || folder.origin.isCopy;
  }

  /** Which of these deletions need the user's word. They are in the backlog, and none is half of a move. */
  among(paths: readonly string[], { anyMoved, ignores }: { anyMoved: boolean; ignores: Ignores }): string[] {
    const unconfirmed = paths.filter((path) => !this.#backlog.at(path)?.confirmed);
    const { state, mounts } = this.#folder;
    const isGone = (path: string): boolean => this.#backlog.at(path)?.kind === 'deleted';
    const isMany = filesAmong(state, unconfirmed) >= manyFiles;
    if (isMany && (this.justReturned || (!anyMoved && isEmptied(state, ignores, isGone)))) return unconfirmed;

    const displaced = mounts.displaced();
    return unconfirmed.filter(
      (path) =>
        this.#backlog.at(path)?.hold?.refusal.code === doubtfulDeletions.code || isAtOrUnder(path, displaced),
    );
  }
}
