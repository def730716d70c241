import { isoTime } from '../../base/clock.ts';
import { formatCount } from '../../base/format.ts';
import { pathFault, type Entry } from '../../protocol/entries.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { pruneLayouts, type Folder } from '../folder/folder.ts';
import type { Ignores } from '../folder/ignore.ts';
import { localPathFault } from '../folder/name-rules.ts';
import { foldersHolding, isAtOrUnder } from '../folder/paths.ts';
import { LocalTree } from '../folder/tree.ts';
import { Downloader, type Sources } from '../line/download.ts';
import type { Line } from '../line/line.ts';
import { withProblems, type Watch } from '../report.ts';
import { inFolder, type FolderOptions } from '../workplace.ts';
import { assemble, usualFilesAtOnce } from './assemble.ts';
import { clearWay } from './clear-way.ts';
import type { Outcome, Plan, Site } from './plan.ts';
import { refresh } from './refresh.ts';
import { tidyStaging } from './staging.ts';

export interface PullChoices extends Watch {
  /** The project as it was at a sequence number or a named commit. */
  at?: string | number;
  /** Settles each conflict by keeping the local side under another name, beside the hub's. */
  keepBoth?: boolean;
  /** Brings back what was deleted here and is still in the project. */
  restore?: boolean;
}

export type PullOptions = FolderOptions & PullChoices;

export interface PullResult extends Outcome, Sources {
  project: string;
  sequence: number;
  /** When the project was as the folder now is, in ISO 8601. */
  asOf: string;
  /** The hub was away, so there may be commits after `asOf`. */
  offline: boolean;
  /** Paths that were deleted here. The pull leaves them so, for a push to send. */
  deletedHere: number;
}

/**
 * Brings a project into a folder. If any path is left undone it finishes the others, and then refuses with
 * `conflict_detected` or `pull_incomplete`, and the result in `details`.
 */
export async function pull(options: PullOptions): Promise<PullResult> {
  const result = await inFolder(options, 'read', (folder, line) => pullFolder(folder, line, options));
  const { conflicts, failed } = result;
  if (conflicts.length + failed.length === 0) return result;
  const inConflict =
    `${formatCount(conflicts.length, 'path')} with unsent changes also changed at the hub. Yours are untouched. ` +
    'Run office-cache pull --keep-both to keep yours beside theirs.';
  const incomplete = `${formatCount(failed.length, 'path')} could not be pulled. The rest was. Pull again to finish:`;
  const messages = [
    ...(conflicts.length > 0 ? [withProblems(inConflict, conflicts)] : []),
    ...(failed.length > 0 ? [withProblems(incomplete, failed)] : []),
  ];
  const code = conflicts.length > 0 ? 'conflict_detected' : 'pull_incomplete';
  const paths = [...conflicts, ...failed].map(({ path }) => path);
  throw new Refusal(code, messages.join('\n'), { details: { ...result, paths } });
}

/** A pull into an open folder. What is left undone is in the result, and is tried again by the next pull. */
export async function pullFolder(
  folder: Folder,
  line: Line,
  choices: PullChoices,
  { countDeletedHere = true, filesAtOnce = usualFilesAtOnce } = {},
): Promise<PullResult> {
  const { sequence, asOf, offline } = await refresh(folder.state, line, choices.at?.toString());
  const outcome: Outcome = { files: 0, removed: 0, bytesReused: 0, conflicts: [], kept: [], failed: [] };
  const site = { folder, tree: new LocalTree(folder.root, folder.rules), outcome, signal: choices.signal };
  const ignores = await folder.readIgnores();
  const wanted = choices.restore ? folder.state.paths() : folder.state.incoming().map(({ path }) => path);
  await folder.mounts.note(foldersHolding(wanted));
  // It takes a walk of the whole folder.
  const deletedHere = countDeletedHere || choices.restore ? findDeletedHere(site, ignores) : [];
  if (choices.restore) {
    for (const entry of deletedHere) folder.state.update(entry.path, { synced: undefined, incoming: entry });
    // In this order, so that a crash does not leave a volume's files looking deleted.
    await folder.state.save();
    await folder.mounts.accept();
  }

  const { plan, entryCount } = await makePlan(site, line, ignores, choices.keepBoth ?? false);
  const downloader = new Downloader(line);
  await assemble(site, plan, downloader, { ...choices, filesAtOnce });
  await folder.state.save();
  tidyStaging(folder, outcome.failed.length + outcome.conflicts.length > 0);
  if (entryCount > 0) pruneLayouts(folder);
  return {
    project: line.project.name,
    sequence,
    asOf: isoTime(asOf),
    offline,
    ...outcome,
    ...(await downloader.finish()),
    deletedHere: choices.restore ? 0 : deletedHere.length,
  };
}

async function makePlan(
  site: Site,
  line: Line,
  ignores: Ignores,
  keepBoth: boolean,
): Promise<{ plan: Plan; entryCount: number }> {
  const entries = writableEntries(site, ignores);
  if (entries.some(({ kind }) => kind === 'file')) line.office().catch(() => {}); // The search runs beside the planning.
  return { plan: await clearWay(site, entries, keepBoth), entryCount: entries.length };
}

function findDeletedHere({ folder, tree }: Site, ignores: Ignores): Entry[] {
  const isGone = (path: string): boolean => tree.lacks(path) && tree.nearest(path).kind === 'folder';
  return Array.from(folder.state.synced()).filter(
    ({ path, kind }) => isGone(path) && !folder.state.at(path).incoming && !ignores(path, kind === 'folder'),
  );
}

/** What is written under a bare mount point would seem deleted once the volume is back. */
const volumeAway =
  'lies where a volume has gone or come. Mount it as it was, or run pull --restore or sync restore';

/** The hub's newer entries, less those that are ignored here or cannot be written to this file system. */
function writableEntries({ folder, outcome }: Site, ignores: Ignores): Entry[] {
  const displaced = folder.mounts.displaced();
  return Array.from(folder.state.incoming()).filter(({ path, kind }) => {
    const isFolder = (kind === 'deleted' ? folder.state.at(path).synced?.kind : kind) === 'folder';
    const fault = kind === 'deleted' ? undefined : localPathFault(path, folder.rules);
    const isWellFormed = (kind !== 'deleted' && !fault) || !pathFault(path);
    if (isWellFormed && ignores(path, isFolder)) return false;
    const reason = displaced.size > 0 && isAtOrUnder(path, displaced) ? volumeAway : fault;
    if (reason) outcome.failed.push({ path, reason });
    return !reason;
  });
}
