import type { Folder } from '../folder/folder.ts';
import { identityOf, type Synced } from '../folder/state.ts';
import { readChanges, type ChangedFile } from '../push/read-changes.ts';
import type { SurveyedFile } from '../push/survey.ts';

/** A rename keeps both. The time is in seconds, since file systems round it. */
const looksOf = (size: number, mtimeMs: number): string => `${size} ${Math.round(mtimeMs / 1000)}`;

/**
 * Finds the files whose content was at another path, which is now deleted or holds something else, as in a
 * renumbering. They must reach the hub together, or it would count them as overwrites. Also gives the deletions
 * that are no part of a move.
 */
export async function findMoves(
  folder: Folder,
  deleted: Synced[],
  files: SurveyedFile[],
  signal: AbortSignal,
): Promise<{ moved: ChangedFile[]; plainlyDeleted: string[] }> {
  const replaced = files.flatMap(({ synced }) => (synced?.kind === 'file' ? synced : []));
  const deletedSizes = new Set(deleted.flatMap((entry) => (entry.kind === 'file' ? entry.content.size : [])));
  const replacedLooks = new Set(replaced.map(({ content, mtimeMs }) => looksOf(content.size, mtimeMs)));
  const mayHaveMoved = ({ size, mtimeMs }: SurveyedFile): boolean =>
    deletedSizes.has(size) || replacedLooks.has(looksOf(size, mtimeMs));
  const { changed } = await readChanges(folder, files.filter(mayHaveMoved), undefined, { signal });

  const unclaimed = Map.groupBy(deleted, identityOf);
  const vacated = Map.groupBy(replaced, identityOf);
  const moved = changed.filter(
    ({ content: { root } }) => unclaimed.get(root)?.pop() ?? vacated.get(root)?.pop(),
  );
  return { moved, plainlyDeleted: [...unclaimed.values()].flat().map(({ path }) => path) };
}
