import { existsSync } from 'node:fs';
import { pathFault, stateFolderName } from '../../protocol/entries.ts';
import { pacer } from '../pace.ts';
import { problemOf, type PathProblem } from '../report.ts';
import type { Ignores } from './ignore.ts';
import { listFolder, type LocalItem } from './tree.ts';

export interface Scan {
  /** Files and folders, each folder before what it holds. */
  items: Map<string, LocalItem>;
  /** What a project cannot hold, such as links and devices. */
  skipped: PathProblem[];
  /** Folders that could not be listed. */
  unreadable: PathProblem[];
}

function skipReason({ kind, path, location }: LocalItem): string | undefined {
  if (kind === 'link') return 'is a link';
  if (kind === 'special') return 'is a device, a socket or a pipe';
  // Node shows bytes that are not UTF-8 as U+FFFD, and the name that results leads nowhere.
  if (path.includes('\ufffd') && !existsSync(location)) return 'has a name that is not Unicode text';
  return pathFault(path);
}

/** Walks a folder without following links, and without entering what `leavesOut` names. */
export async function scanFolder(root: string, leavesOut: Ignores, signal?: AbortSignal): Promise<Scan> {
  const scan: Scan = { items: new Map(), skipped: [], unreadable: [] };
  const breathe = pacer(signal);

  async function visit(folder: LocalItem): Promise<void> {
    await breathe();
    let listing;
    try {
      listing = listFolder(folder);
    } catch (error) {
      if (folder.path === '') throw error;
      scan.unreadable.push(problemOf(folder.path, error));
      return;
    }
    for (const { path, kind } of listing.shadowed) {
      if (leavesOut(path, kind === 'folder')) continue;
      scan.skipped.push({
        path,
        reason: 'is here twice, in two Unicode forms. Rename the second to send it too',
      });
    }
    for (const item of listing.items.values()) {
      if (item.path === stateFolderName || leavesOut(item.path, item.kind === 'folder')) continue;
      const reason = skipReason(item);
      if (reason) {
        scan.skipped.push({ path: item.path, reason });
        continue;
      }
      scan.items.set(item.path, item);
      if (item.kind === 'folder') await visit(item);
    }
  }

  await visit({ path: '', location: root, kind: 'folder' });
  return scan;
}
