import { statSync } from 'node:fs';
import { join } from 'node:path';
import { maxBlockBytes, type BlockId } from '../../protocol/block.ts';
import type { Folder } from '../folder/folder.ts';
import { LocalTree } from '../folder/tree.ts';
import type { Donor } from './plan.ts';
import { partialFiles, partialFolder } from './staging.ts';

/**
 * The files in which wanted blocks were last seen: those set aside, and the folder's own. Reading the layouts
 * of all large files is worth it only when `wantsLargeFiles`.
 */
export function* findDonors(
  folder: Folder,
  isWanted: (id: BlockId) => boolean,
  wantsLargeFiles: boolean,
): Generator<Donor> {
  for (const id of partialFiles(folder)) {
    const location = join(partialFolder(folder), id);
    const size = isWanted(id) ? Math.min(statSync(location).size, maxBlockBytes) : 0;
    yield { location, spans: size > 0 ? [{ id, offset: 0, size }] : folder.layouts.recall(id) };
  }
  // A new view, to see the files that this pull has written so far.
  const tree = new LocalTree(folder.root, folder.rules);
  for (const synced of Array.from(folder.state.synced())) {
    if (synced.kind !== 'file') continue;
    const { root: id, size, depth } = synced.content;
    if (depth === 0 ? !isWanted(id) : !wantsLargeFiles) continue;
    const spans = depth === 0 ? [{ id, offset: 0, size }] : folder.layouts.recall(id);
    try {
      const local = spans.some((span) => isWanted(span.id)) ? tree.find(synced.path) : undefined;
      if (local?.kind === 'file') yield { location: local.location, spans };
    } catch {
      // Its folder cannot be read, so the blocks are fetched instead.
    }
  }
}
