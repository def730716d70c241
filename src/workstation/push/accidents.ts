import { formatCount } from '../../base/format.ts';
import { isWithin } from '../../protocol/entries.ts';
import type { Folder } from '../folder/folder.ts';
import type { FolderState } from '../folder/state.ts';
import type { Survey } from './survey.ts';

/** Fewer files than this are deleted without a question, unless a volume took them. */
export const manyFiles = 10;

export function filesAmong(state: FolderState, deleted: readonly string[]): number {
  return deleted.filter((path) => state.at(path).synced?.kind === 'file').length;
}

/** What to ask before a push of deletions that perhaps nobody made, or else `undefined`. */
export function questionAbout(folder: Folder, survey: Survey): string | undefined {
  const { state, mounts, origin } = folder;
  const deleted = survey.changes.flatMap(({ path, kind }) => (kind === 'deleted' ? path : []));
  const ask = (why: string): string =>
    `${why}, and pull --restore would bring the files back. Delete ${formatCount(deleted.length, 'path')} for everyone`;
  const volume = mounts
    .displaced()
    .values()
    .find((top) => deleted.some((path) => isWithin(path, top)));
  if (volume !== undefined) return ask(`A volume was unmounted from "${volume}" or mounted over it`);

  const isPartialCopy = origin.isCopy && filesAmong(state, deleted) >= manyFiles;
  return isPartialCopy ? ask(`${folder.root} is a copy that may not be whole`) : undefined;
}
