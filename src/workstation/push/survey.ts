import { lstatSync, type Stats } from 'node:fs';
import { systemCode } from '../../base/errors.ts';
import type { Change } from '../../protocol/entries.ts';
import { isSame } from '../folder/absorb.ts';
import type { Folder } from '../folder/folder.ts';
import type { Ignores } from '../folder/ignore.ts';
import { foldersHolding, isAtOrUnder } from '../folder/paths.ts';
import { identifyFile } from '../folder/read-file.ts';
import { scanFolder, type Scan } from '../folder/scan.ts';
import { isExecutable, stampOf } from '../folder/stamp.ts';
import { identityOf, type Synced } from '../folder/state.ts';
import type { LocalItem } from '../folder/tree.ts';
import { pacer } from '../pace.ts';
import { describeConflict, problemOf, type PathProblem } from '../report.ts';

export interface SurveyedFile extends LocalItem {
  size: number;
  mtimeMs: number;
  /** When its bytes, name or mode last changed. */
  changedAt: number;
  /** What was agreed at its path when it was surveyed. */
  synced: Synced | undefined;
}

/** How a folder differs from what it last agreed with the hub. */
export interface Survey {
  /** Files that are new or may have changed. Only reading them will tell. */
  files: SurveyedFile[];
  /** New folders and deletions. */
  changes: Change[];
  /** Changed here and, differently, at the hub. */
  conflicts: PathProblem[];
  skipped: PathProblem[];
  failed: PathProblem[];
}

/** Looks at the whole folder, or only at `paths` and what they hold. Paths that match the hub become agreed. */
export async function surveyFolder(
  folder: Folder,
  { paths, signal }: { paths?: readonly string[]; signal?: AbortSignal },
): Promise<Survey> {
  const ignores = await folder.readIgnores();
  const chosen = paths && new Set(paths);
  const onTheWay = foldersHolding(paths ?? []);
  const leavesOut: Ignores = (path, isFolder) =>
    (chosen !== undefined && !onTheWay.has(path) && !isAtOrUnder(path, chosen)) || ignores(path, isFolder);
  const scan = await scanFolder(folder.root, leavesOut, signal);
  const survey: Survey = {
    files: [],
    changes: [],
    conflicts: [],
    skipped: scan.skipped,
    failed: [...scan.unreadable],
  };

  const heldAtHub = noteDeletions(folder, scan, leavesOut, survey);
  const breathe = pacer(signal);
  for (const item of scan.items.values()) {
    await breathe();
    const { synced, incoming } = folder.state.at(item.path);
    if (incoming?.kind === 'deleted' && synced?.kind !== item.kind) folder.state.agree(incoming);
    else if (incoming && synced && isSame(synced, incoming)) folder.state.agree(incoming, synced.stamp);
    if (item.kind === 'folder') {
      noteFolder(folder, item.path, heldAtHub, survey);
      continue;
    }
    try {
      await noteFile(folder, item, heldAtHub, survey, signal);
    } catch (error) {
      signal?.throwIfAborted();
      if (systemCode(error) !== 'ENOENT') survey.failed.push(problemOf(item.path, error));
    }
  }
  const changed = [...survey.changes, ...survey.files].map(({ path }) => path);
  const newFolders = survey.changes.flatMap(({ path, kind }) => (kind === 'folder' ? path : []));
  await folder.mounts.note([...newFolders, ...foldersHolding(changed)]);
  return survey;
}

/** Gives the folders in which the hub will still hold something after these deletions. */
function noteDeletions({ state }: Folder, scan: Scan, leavesOut: Ignores, survey: Survey): Set<string> {
  const unseen = new Set([...scan.skipped, ...scan.unreadable].map(({ path }) => path));
  const staying = Array.from(
    state.incoming().filter(({ kind }) => kind !== 'deleted'),
    ({ path }) => path,
  );
  const gone: Synced[] = [];
  for (const synced of Array.from(state.synced())) {
    const { path } = synced;
    const { incoming } = state.at(path);
    if (scan.items.has(path) || leavesOut(path, synced.kind === 'folder') || isAtOrUnder(path, unseen))
      staying.push(path);
    else if (incoming?.kind === 'deleted') state.agree(incoming);
    else if (incoming) survey.conflicts.push({ path, reason: 'was deleted here and changed at the hub' });
    else gone.push(synced);
  }
  const held = foldersHolding(staying);
  for (const { path, version, kind } of gone) {
    if (kind === 'file' || !held.has(path)) survey.changes.push({ kind: 'deleted', path, base: version });
  }
  return held;
}

function noteFolder({ state }: Folder, path: string, heldAtHub: Set<string>, survey: Survey): void {
  const { synced, incoming } = state.at(path);
  if (incoming?.kind === 'folder') state.agree(incoming);
  else if (synced?.kind === 'folder') return;
  else if (incoming) survey.conflicts.push({ path, reason: 'is a folder here and a file at the hub' });
  else if (synced || !heldAtHub.has(path))
    survey.changes.push({ kind: 'folder', path, base: synced?.version ?? null });
}

async function noteFile(
  folder: Folder,
  item: LocalItem,
  heldAtHub: Set<string>,
  survey: Survey,
  signal?: AbortSignal,
): Promise<void> {
  const { path, location } = item;
  const { synced, incoming } = folder.state.at(path);
  const stats = lstatSync(location);
  if (
    synced?.kind === 'file' &&
    synced.stamp === stampOf(stats) &&
    synced.executable === executableOf(folder, stats, synced)
  )
    return;
  if (!incoming) {
    if (heldAtHub.has(path))
      survey.conflicts.push({ path, reason: 'is a file here and a folder at the hub' });
    else
      survey.files.push({
        ...item,
        size: stats.size,
        mtimeMs: stats.mtimeMs,
        changedAt: stats.ctimeMs,
        synced,
      });
    return;
  }
  const local = await identifyFile(location, stats, synced, signal);
  if (incoming.kind === 'file' && local.root === incoming.content.root) {
    folder.state.agree(incoming, stampOf(local.stats));
    if (local.spans) folder.layouts.remember(incoming.content, local.spans);
  } else if (!synced || local.root !== identityOf(synced)) {
    survey.conflicts.push({ path, reason: describeConflict(incoming.kind) });
  }
}

/** Where the file system has no executable bit, a file keeps the one that it came with. */
export function executableOf({ rules }: Folder, stats: Stats, synced: Synced | undefined): boolean {
  return rules.keepsExecutableBit ? isExecutable(stats) : synced?.kind === 'file' && synced.executable;
}
