import { lstatSync, rmdirSync, rmSync, unlinkSync } from 'node:fs';
import { flush } from '../folder/flush.ts';
import { openFolder, type Binding, type Folder } from '../folder/folder.ts';
import { foldersHolding } from '../folder/paths.ts';
import { identifyFile } from '../folder/read-file.ts';
import { scanFolder } from '../folder/scan.ts';
import { stampOf } from '../folder/stamp.ts';
import type { LocalItem } from '../folder/tree.ts';

export interface PurgeCounts {
  filesRemoved: number;
  bytesRemoved: number;
  /** Unsent work, which is left in place. */
  filesKept: number;
}

/**
 * Removes the files that are as the hub has them, and then the folder's state. If the hub has been restored
 * since the folder last read it, nobody knows which files it still has, and all of them stay.
 */
export async function purgeFolder(
  root: string,
  binding: Binding,
  home: string,
  epoch: string,
): Promise<PurgeCounts> {
  const counts = { filesRemoved: 0, bytesRemoved: 0, filesKept: 0 };
  let stateFolder;
  {
    using folder = await openFolder(root, binding, home);
    const items = Array.from((await scanFolder(folder.root, () => false)).items.values());
    const trusted = folder.state.head?.epoch === epoch;
    // If the purge is cut short, what it removed must read as not yet pulled, and never as deleted by the user.
    for (const { stamp: _stamp, ...entry } of Array.from(folder.state.synced()))
      folder.state.update(entry.path, { incoming: folder.state.at(entry.path).incoming ?? entry });
    await folder.state.save();
    for (const item of items.filter(({ kind }) => kind === 'file')) {
      const bytes = trusted ? await removeIfSynced(folder, item) : undefined;
      counts[bytes === undefined ? 'filesKept' : 'filesRemoved'] += 1;
      counts.bytesRemoved += bytes ?? 0;
    }
    const subfolders = items.filter(({ kind }) => kind === 'folder');
    if (trusted) removeEmptied(folder, subfolders);
    await flush(folder.root, [], new Set([folder.root, ...subfolders.map(({ location }) => location)]));
    stateFolder = folder.stateFolder;
  }
  rmSync(stateFolder, { recursive: true, force: true });
  await flush(root, [], new Set([root]));
  return counts;
}

/** Gives the file's size if it was removed. */
async function removeIfSynced({ state }: Folder, { path, location }: LocalItem): Promise<number | undefined> {
  const { synced } = state.at(path);
  if (synced?.kind !== 'file') return undefined;
  try {
    const { root, stats } = await identifyFile(location, lstatSync(location), synced);
    if (root !== synced.content.root || stampOf(lstatSync(location)) !== stampOf(stats)) return undefined;
    unlinkSync(location);
    return stats.size;
  } catch {
    return undefined; // In use or unreadable, so it may hold unsent work.
  }
}

function removeEmptied({ state }: Folder, subfolders: LocalItem[]): void {
  const implied = foldersHolding(Array.from(state.synced(), ({ path }) => path));
  for (const { path, location } of subfolders.toReversed()) {
    try {
      if (state.at(path).synced || implied.has(path)) rmdirSync(location);
    } catch {
      // It holds something that was kept.
    }
  }
}
