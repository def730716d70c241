import type { Stats } from 'node:fs';
import { sep } from 'node:path';
import { foldersAbove } from '../folder/paths.ts';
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
  stats?: Stats;
}

/** Nothing of a parcel shows until all of it is there, and an interruption loses its small files. */
const parcelLimit = { files: 2000, bytes: 32 * 1024 * 1024 };

/** Gives each file a place to be written in, and a parcel. */
export function packParcels({ folder, tree }: Site, arrivals: readonly Arrival[]): StagedFile[] {
  const loads = new Map<string, { files: number; bytes: number }>();
  for (const { entry } of arrivals) {
    for (const path of foldersAbove(entry.path)) {
      const load = loads.get(path) ?? { files: 0, bytes: 0 };
      loads.set(path, { files: load.files + 1, bytes: load.bytes + entry.content.size });
    }
  }
  const trees = new Set<string>();
  for (const [path, { files, bytes }] of loads) {
    if (files <= parcelLimit.files && bytes <= parcelLimit.bytes && !tree.find(path)) trees.add(path);
  }

  const [staging, partial] = [stagingFolder(folder) + sep, partialFolder(folder) + sep];
  const parcels = new Map<string, Parcel>();
  const claimedRoots = new Set<string>();
  return arrivals.map((arrival, index) => {
    const { path, content } = arrival.entry;
    const top = Array.from(foldersAbove(path)).findLast((above) => trees.has(above));
    const parcel = parcels.get(top ?? path) ?? {
      tree: top === undefined ? undefined : { path: top, staged: `${staging}tree-${index}` },
      files: [],
      unfinished: 0,
    };
    parcels.set(top ?? path, parcel);
    const file = { ...arrival, parcel, staged: staging + index, inTree: false };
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
