import type { Change } from '../../protocol/entries.ts';
import { foldersHolding, isAtOrUnder } from '../folder/paths.ts';
import { identityOf, type FolderState } from '../folder/state.ts';
import type { ChangedFile } from '../push/read-changes.ts';
import type { SurveyedFile } from '../push/survey.ts';

/** What one round has to send. */
export interface Load {
  /** Deletions and new folders. */
  changes: Change[];
  /** Files whose content this load takes from another path. */
  moved: ChangedFile[];
  files: SurveyedFile[];
}

/**
 * When each of a load's changes is committed. Most go first. As many deletions as there are new files go with
 * those files, so that the hub sees one file take another's place, as it would in a push: its watch for ransomware
 * counts on that. The folders that such deletions empty go last.
 */
export function orderChanges(
  { changes, moved, files }: Load,
  state: FolderState,
): Record<'first' | 'withNewFiles' | 'last', Change[]> {
  const movedContents = new Set(moved.map(({ content }) => content.root));
  const filePaths = new Set(files.map(({ path }) => path));
  const canWait = ({ path, kind }: Change): boolean => {
    const { synced } = state.at(path);
    if (kind !== 'deleted' || synced?.kind !== 'file') return false;
    return !movedContents.has(identityOf(synced)) && !isAtOrUnder(path, filePaths);
  };
  const withNewFiles = changes.filter(canWait).slice(0, files.filter(({ synced }) => !synced).length);
  const emptied = foldersHolding(withNewFiles.map(({ path }) => path));
  const last = changes.filter(({ path, kind }) => kind === 'deleted' && emptied.has(path));
  const later = new Set([...withNewFiles, ...last]);
  return { first: changes.filter((change) => !later.has(change)), withNewFiles, last };
}
