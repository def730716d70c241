import type { Entry, FileEntry } from '../../protocol/entries.ts';
import type { Folder } from '../folder/folder.ts';
import type { Span } from '../folder/layouts.ts';
import type { LocalTree } from '../folder/tree.ts';
import type { PathProblem } from '../report.ts';
import type { Metadata } from './metadata.ts';

/** A file to be written. */
export interface Arrival extends Metadata {
  entry: FileEntry;
  /** The stamp of the file that it replaces. Any other file found there is unsent work. */
  replaces?: string;
}

/** A file on this disk that may hold blocks which a pull needs. */
export interface Donor {
  location: string;
  spans: readonly Span[];
}

/** What a pull has left to write once the way is clear. */
export interface Plan {
  files: Arrival[];
  folders: Entry[];
  donors: Donor[];
}

/** What became of the paths in a pull. */
export interface Outcome {
  /** Files written. */
  files: number;
  /** Files and folders removed. */
  removed: number;
  /** Bytes copied from files that were already here, or kept from an interrupted pull. */
  bytesReused: number;
  /** Changed here and, differently, at the hub. The local side is untouched. */
  conflicts: PathProblem[];
  /** Conflicts that `keepBoth` settled, and where the local side now is. */
  kept: { path: string; keptAs: string }[];
  /** What could not be fetched or written. */
  failed: PathProblem[];
}

/** What the steps of one pull share. */
export interface Site {
  folder: Folder;
  tree: LocalTree;
  outcome: Outcome;
  signal: AbortSignal | undefined;
}
