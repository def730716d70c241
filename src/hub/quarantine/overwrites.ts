import type { Db } from '../db/database.ts';
import { classify, type FileAt, type FileVersion } from './classify.ts';
import { extensionOf, pairByContent, pairByFolder, pairByName, pairInOrder, type Pair } from './pairs.ts';
import {
  readCopies,
  readOwnPushes,
  readRecentFiles,
  settleAdditions,
  spareAdditions,
} from './recent-files.ts';
import {
  hasUnpaired,
  openToAny,
  unpairedAlike,
  unpairedBeside,
  unpairedNamesakes,
  updateUnpaired,
} from './unpaired.ts';
import type { Watched } from './watched.ts';

/** `root` is the new content, or empty for a deletion. `sequence` is the first commit that had a part in it. */
export type Overwrite = FileAt & { sequence: number };

/** What is left to pair of a commit, and what has been paired so far. */
interface Pairing {
  gone: Set<FileVersion>;
  come: Set<FileAt>;
  overwrites: Overwrite[];
  /** The paths of earlier commits' deletions and additions that have found their other half. */
  settled: { deletions: Set<string>; additions: string[] };
}

/**
 * The entries that a push overwrites. A deletion is one if different content arrives in its place: under any new
 * name in the same push, or in another push within the window, in the same folder. An addition stands for one
 * deletion at most.
 */
export async function findOverwrites(tx: Db, push: Watched): Promise<Overwrite[]> {
  const { sequence, changes } = push;
  const { overwritten, deleted, added } = classify(changes);
  const pairing: Pairing = {
    gone: new Set(deleted),
    come: new Set(added),
    overwrites: overwritten.map((file) => ({ ...file, sequence })),
    settled: { deletions: new Set(), additions: [] },
  };
  const { gone, come, overwrites, settled } = pairing;
  const pairHere = (pairs: [FileVersion, FileAt][]): void => {
    for (const [deletion, addition] of pairs) {
      gone.delete(deletion);
      come.delete(addition);
      overwrites.push({ path: deletion.path, root: '', sequence });
    }
  };

  pairHere(pairByName(gone, come));
  const anyUnpaired = await pairWithEarlierDeletions(tx, push, pairing);
  await pairWithEarlierAdditions(tx, push, pairing);
  pairHere(pairInOrder(gone, come));
  if (anyUnpaired && come.size > 0) {
    const earlier = await openToAny(tx, push, come.size + settled.deletions.size);
    settleDeletions(pairing, earlier, pairInOrder);
  }

  await updateUnpaired(tx, push, [...settled.deletions], [...gone]);
  const spare = new Set([...come].map(({ path }) => path));
  const spent = changes.filter(
    ({ path, before, after }) => !before && after.kind === 'file' && !spare.has(path),
  );
  await settleAdditions(tx, push, [...settled.additions, ...spent.map(({ path }) => path)]);
  return [...new Map(overwrites.map((each) => [each.path, each])).values()];
}

/** The same content again is the second half of a move, and counts for nothing. */
function settleDeletions(pairing: Pairing, earlier: Overwrite[], pair: Pair): void {
  const { come, overwrites, settled } = pairing;
  const free = earlier.filter(({ path }) => !settled.deletions.has(path));
  for (const [deletion, addition] of pair(free, come)) {
    come.delete(addition);
    settled.deletions.add(deletion.path);
    if (deletion.root !== addition.root) overwrites.push({ ...deletion, root: '' });
  }
}

/** Gives whether it had any to look at. */
async function pairWithEarlierDeletions(tx: Db, push: Watched, pairing: Pairing): Promise<boolean> {
  const { come, settled } = pairing;
  if (come.size === 0 || !(await hasUnpaired(tx, push))) return false;
  settleDeletions(pairing, await unpairedAlike(tx, push, [...come]), pairByContent);
  settleDeletions(pairing, await unpairedNamesakes(tx, push, [...come]), pairByName);
  settleDeletions(pairing, await unpairedBeside(tx, push, [...come], settled.deletions), pairByFolder);
  return true;
}

async function pairWithEarlierAdditions(tx: Db, push: Watched, pairing: Pairing): Promise<void> {
  const { gone, overwrites, settled } = pairing;
  if (gone.size === 0) return;
  const ownPushes = await readOwnPushes(tx, push);
  const recent = await readRecentFiles(tx, push, ownPushes, 2 * gone.size);
  const spare = await spareAdditions(tx, push, recent, [...gone]);

  const copies = spare.length > 0 ? await readCopies(tx, push, ownPushes, [...gone]) : recent;
  const copied = new Set<string>();
  for (const [deletion, copy] of pairByContent(gone, copies)) {
    gone.delete(deletion);
    copied.add(copy.path);
    settled.additions.push(copy.path);
  }

  const additions = new Set(spare.filter(({ path }) => !copied.has(path)));
  const settle = (pairs: [FileVersion, FileVersion][]): void => {
    for (const [deletion, addition] of pairs.filter(([went, came]) => came.version > went.version)) {
      gone.delete(deletion);
      additions.delete(addition);
      settled.additions.push(addition.path);
      overwrites.push({ path: deletion.path, root: '', sequence: addition.version });
    }
  };
  settle(pairByName(gone, additions));
  const { fresh = [], older = [] } = Object.groupBy(gone, ({ version }) =>
    ownPushes.has(version) ? 'fresh' : 'older',
  );
  settle(pairByFolder(older, additions));
  // Weeding out some of the like files that one has just added is a plain delete.
  const weeded = new Set(fresh.map(({ path }) => extensionOf(path)));
  const unlike = [...additions].filter(({ path }) => !weeded.has(extensionOf(path)));
  settle(pairByFolder(fresh, unlike));
}
