import { inBatches } from '../../base/lists.ts';
import type { Db } from '../db/database.ts';
import { parentOf, rowsPerStatement } from '../files/state.ts';
import { classify, type FileAt, type FileVersion } from './classify.ts';
import {
  extensionOf,
  pairByContent,
  pairByFolder,
  pairByName,
  pairInOrder,
  stemOf,
  stemsIn,
  type Pair,
} from './pairs.ts';
import {
  readCopies,
  readFilesNear,
  readOwnPushes,
  settleAdditions,
  spareAdditions,
  startOfPush,
  type OwnPush,
} from './recent-files.ts';
import {
  hasUnpaired,
  unpairedAlike,
  unpairedBeside,
  unpairedFrom,
  unpairedNamesakes,
  updateUnpaired,
} from './unpaired.ts';
import { isFull, type Watched } from './watched.ts';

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
  const start = anyUnpaired && come.size > 0 ? await startOfPush(tx, push) : undefined;
  if (start !== undefined) {
    const earlier = await unpairedFrom(tx, push, start, come.size + settled.deletions.size);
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
  if (!ownPushes.some(({ added }) => added > 0)) return;
  const deletions = [...gone];
  const near = await readFilesNear(tx, push, ownPushes, deletions);
  const suspects = near.filter(couldReplace(push, deletions, ownPushes));
  const alike = await readCopies(tx, push, ownPushes, deletions, suspects.length > 0);
  const copies = new Set<string>();
  for (const [deletion, copy] of pairByContent(gone, alike)) {
    gone.delete(deletion);
    copies.add(copy.path);
    settled.additions.push(copy.path);
  }

  for (const batch of inBatches(suspects, rowsPerStatement)) {
    if (gone.size === 0) return;
    const additions = new Set(
      (await spareAdditions(tx, push, batch)).filter(({ path }) => !copies.has(path)),
    );
    for (const pair of [pairByName, pairByFolder]) {
      for (const [deletion, addition] of pair(gone, additions)) {
        if (addition.version <= deletion.version) continue;
        gone.delete(deletion);
        additions.delete(addition);
        settled.additions.push(addition.path);
        overwrites.push({ path: deletion.path, root: '', sequence: addition.version });
      }
    }
  }
}

/**
 * Weeding out some of the like files that one has just added is a plain delete. So is a full commit of them, whose
 * push may go on to delete the other kinds.
 */
function couldReplace(
  push: Watched,
  deletions: FileVersion[],
  ownPushes: OwnPush[],
): (file: FileAt) => boolean {
  const own = new Set(ownPushes.map(({ sequence }) => sequence));
  const stems = new Set(deletions.map(({ path }) => stemOf(path)));
  const kindOf = isFull(push) ? () => '' : extensionOf;
  const weededIn = new Map<string, Set<string>>();
  for (const { path, version } of deletions) {
    const kinds = weededIn.get(parentOf(path)) ?? new Set();
    if (own.has(version)) kinds.add(kindOf(path));
    weededIn.set(parentOf(path), kinds);
  }
  return ({ path }) => {
    const weeded = weededIn.get(parentOf(path));
    return !!weeded && (!weeded.has(kindOf(path)) || stemsIn(path).some((stem) => stems.has(stem)));
  };
}
