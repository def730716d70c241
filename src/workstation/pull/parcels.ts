import { sep } from 'node:path';
import { sum } from '../../base/lists.ts';
import { foldersAbove, parentOf } from '../folder/paths.ts';
import type { Marks } from '../folder/stamp.ts';
import type { Arrival, Site } from './plan.ts';
import { partialFolder, stagingFolder } from './staging.ts';

/** Files that move into the folder together. */
export interface Parcel {
  /** A new folder that is built whole and then moved with one rename, which saves one for each of its files. */
  tree?: { path: string; staged: string };
  files: StagedFile[];
  unfinished: number;
}

export interface StagedFile extends Arrival {
  parcel: Parcel;
  staged: string;
  inTree: boolean;
  /** Set once the file is whole. */
  stats?: Marks;
}

/** Nothing of a parcel shows until all of it is there, and an interruption loses its small files. */
const parcelLimit = { files: 2000, bytes: 32 * 1024 * 1024 };

/** For each folder that gets files, the highest new folder at or above it that is small enough to be a parcel. */
function findTrees({ tree }: Site, arrivals: readonly Arrival[]): Map<string, string | undefined> {
  const byParent = Map.groupBy(arrivals, ({ entry }) => parentOf(entry.path));
  byParent.delete('');
  const loads = new Map<string, { files: number; bytes: number }>();
  for (const [parent, files] of byParent) {
    const bytes = sum(files.map(({ entry }) => entry.content.size));
    for (const path of [parent, ...foldersAbove(parent)]) {
      const load = loads.get(path) ?? { files: 0, bytes: 0 };
      loads.set(path, { files: load.files + files.length, bytes: load.bytes + bytes });
    }
  }
  const trees = new Set<string>();
  for (const [path, { files, bytes }] of loads) {
    if (files <= parcelLimit.files && bytes <= parcelLimit.bytes && !tree.find(path)) trees.add(path);
  }
  const topOf = (parent: string) => [parent, ...foldersAbove(parent)].findLast((path) => trees.has(path));
  return new Map(byParent.keys().map((parent) => [parent, topOf(parent)]));
}

/** Gives each file a place to be written in, and a parcel. */
export function packParcels(site: Site, arrivals: readonly Arrival[]): StagedFile[] {
  const { folder } = site;
  const trees = findTrees(site, arrivals);
  const [staging, partial] = [stagingFolder(folder) + sep, partialFolder(folder) + sep];
  const parcels = new Map<string, Parcel>();
  const claimedRoots = new Set<string>();
  return arrivals.map((arrival, index) => {
    const { path, content } = arrival.entry;
    const top = trees.get(parentOf(path));
    const parcel = parcels.get(top ?? path) ?? {
      tree: top === undefined ? undefined : { path: top, staged: `${staging}tree-${index}` },
      files: [],
      unfinished: 0,
    };
    parcels.set(top ?? path, parcel);
    const { entry, mtimeMs, executable, mode, replaces } = arrival;
    const staged = staging + index;
    // Every field is named, since a spread makes an object that is larger and slower.
    const file: StagedFile = {
      entry,
      mtimeMs,
      executable,
      mode,
      replaces,
      parcel,
      staged,
      inTree: false,
      stats: undefined,
    };
    if (content.depth > 0) {
      if (!claimedRoots.has(content.root)) file.staged = partial + content.root;
      claimedRoots.add(content.root);
    } else if (parcel.tree) {
      file.staged = parcel.tree.staged + path.slice(parcel.tree.path.length).replaceAll('/', sep);
      file.inTree = true;
    }
    parcel.files.push(file);
    parcel.unfinished += 1;
    return file;
  });
}
