import { formatCount } from '../../base/format.ts';
import { isWithin } from '../../protocol/entries.ts';
import type { Folder } from '../folder/folder.ts';
import type { Ignores } from '../folder/ignore.ts';
import type { FolderState } from '../folder/state.ts';
import type { Survey } from './survey.ts';

/** Fewer files than this are deleted without a question, unless a volume took them. */
export const manyFiles = 10;

/** What `rm -r *`, or selecting all in a file manager, leaves behind. */
const hiddenAtTop = /^(\.|(desktop\.ini|thumbs\.db)$)/i;

export function filesAmong(state: FolderState, deleted: readonly string[]): number {
  return deleted.filter((path) => state.at(path).synced?.kind === 'file').length;
}

/** Whether every synced file has gone, but for those that a person would not see. */
export function isEmptied(state: FolderState, ignores: Ignores, isGone: (path: string) => boolean): boolean {
  const files = Array.from(
    state.synced().filter(({ kind, path }) => kind === 'file' && !ignores(path, false)),
  );
  const shown = files.filter(({ path }) => !hiddenAtTop.test(path));
  return (shown.length > 0 ? shown : files).every(({ path }) => isGone(path));
}

/** What to ask before a push whose deletions look like an accident, or `undefined` if they do not. */
export async function questionAbout(folder: Folder, survey: Survey): Promise<string | undefined> {
  const { state, mounts, origin } = folder;
  const deleted = survey.changes.flatMap(({ path, kind }) => (kind === 'deleted' ? path : []));
  const ask = (why: string): string =>
    `${why}, and pull --restore would bring the files back. Delete ${formatCount(deleted.length, 'path')} for everyone`;
  const volume = mounts
    .displaced()
    .values()
    .find((top) => deleted.some((path) => isWithin(path, top)));
  if (volume !== undefined) return ask(`A volume was unmounted from "${volume}" or mounted over it`);

  const lost = filesAmong(state, deleted);
  if (lost < manyFiles) return undefined;
  if (origin.isCopy) return ask(`${folder.root} is a copy that may not be whole`);

  // A folder whose files were moved, or made anew under other names, has not been emptied.
  if (survey.files.filter(({ synced }) => !synced).length >= lost / 2) return undefined;
  const gone = new Set(deleted);
  return isEmptied(state, await folder.readIgnores(), (path) => gone.has(path))
    ? ask(`${folder.root} has been emptied`)
    : undefined;
}
