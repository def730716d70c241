import { statSync } from 'node:fs';
import { formatCount } from '../../base/format.ts';
import { pathFault } from '../../protocol/entries.ts';
import { textSchema } from '../../protocol/fields.ts';
import { isRefusal, Refusal } from '../../protocol/refusal.ts';
import { absorb } from '../folder/absorb.ts';
import { pruneLayouts, type Folder } from '../folder/folder.ts';
import type { Line } from '../line/line.ts';
import { listFromHub } from '../line/listing.ts';
import { offerToCaches, Uploader } from '../line/upload.ts';
import { withProblems, type PathProblem, type Watch } from '../report.ts';
import { inFolder, type FolderOptions } from '../workplace.ts';
import { questionAbout } from './accidents.ts';
import { commitChanges } from './commits.ts';
import { readChanges, stampsOf } from './read-changes.ts';
import { surveyFolder } from './survey.ts';

export interface PushChoices extends Watch {
  /** Names the commit, so that `pull --at` can ask for it. */
  message?: string;
  /** Sends only these files and folders, given as project paths. */
  paths?: readonly string[];
  /** Called if the deletions look like an accident. Resolve to send them. Default: `confirmation_required`. */
  confirmDeletions?: (question: string) => Promise<void>;
}

export type PushOptions = FolderOptions & PushChoices;

export interface PushResult {
  project: string;
  /** The project's sequence number after the push. */
  sequence: number;
  /** New and changed files. */
  files: number;
  /** New folders. */
  folders: number;
  /** Files and folders deleted. */
  removed: number;
  bytesToHub: number;
  bytesToCache: number;
  /** What a project cannot hold, such as links and devices. */
  skipped: PathProblem[];
  /** What could not be read. */
  failed: PathProblem[];
}

/** Sends a folder's changes. Refuses with `push_incomplete`, and the result in `details`, if any could not be read. */
export async function push(options: PushOptions): Promise<PushResult> {
  checkOptions(options);
  const result = await inFolder(options, 'write', (folder, line) => pushFolder(folder, line, options));
  if (result.failed.length === 0) return result;
  const sentence = `${formatCount(result.failed.length, 'path')} could not be sent. The rest was. Put these right and push again:`;
  throw new Refusal('push_incomplete', withProblems(sentence, result.failed), { details: { ...result } });
}

function checkOptions({ folder, message, paths }: PushOptions): void {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Refusal('folder_unusable', `There is no folder at ${folder}. Check the path.`);
  }
  if (!textSchema(1000).optional().safeParse(message).success) {
    throw new Refusal('usage_error', 'A message is text of at most 1,000 characters. Shorten it.');
  }
  for (const path of paths ?? []) {
    const fault = pathFault(path);
    if (fault)
      throw new Refusal(
        'usage_error',
        `The path "${path}" ${fault}. Give it from the folder's top, split by "/".`,
      );
  }
}

/** A push of an open folder. With a conflict it commits nothing, and refuses with `conflict_detected`. */
async function pushFolder(folder: Folder, line: Line, choices: PushChoices): Promise<PushResult> {
  try {
    return await pushOnce(folder, line, choices);
  } catch (error) {
    // The hub moved on meanwhile. A second look either settles that or finds the conflict.
    if (
      !isRefusal(error, 'conflict_detected', 'head_changed', 'chunk_missing') ||
      'conflicts' in error.details
    )
      throw error;
    return pushOnce(folder, line, choices);
  }
}

async function pushOnce(folder: Folder, line: Line, choices: PushChoices): Promise<PushResult> {
  const { state } = folder;
  absorb(state, await listFromHub(line, { cursor: state.head?.cursor ?? null }));
  const survey = await surveyFolder(folder, choices);
  if (survey.conflicts.length > 0) {
    await state.save();
    throw conflictRefusal(survey.conflicts);
  }
  const question = questionAbout(folder, survey);
  if (question) await (choices.confirmDeletions ?? refuseDeletions)(question);
  const uploader = new Uploader(line);
  const { changed: files, unchanged, failed } = await readChanges(folder, survey.files, uploader, choices);
  for (const { synced, stamp } of unchanged) state.agree(synced, stamp);
  const changes = [...survey.changes, ...files.map(({ change }) => change)];
  await commitChanges(state, line, { changes, stamps: stampsOf(files), message: choices.message });
  if (!choices.paths) {
    if (question) await folder.mounts.accept();
    await folder.origin.adopt();
  }
  if (changes.length > 0) pruneLayouts(folder);
  return {
    project: line.project.name,
    sequence: state.head?.sequence ?? 0,
    files: files.length,
    folders: changes.filter(({ kind }) => kind === 'folder').length,
    removed: changes.filter(({ kind }) => kind === 'deleted').length,
    bytesToHub: uploader.bytesSent,
    bytesToCache: await offerToCaches(line, files),
    skipped: survey.skipped,
    failed: [...survey.failed, ...failed],
  };
}

function refuseDeletions(question: string): never {
  throw new Refusal(
    'confirmation_required',
    `${question}? Nothing was pushed. To go ahead, run office-cache push --yes.`,
  );
}

function conflictRefusal(conflicts: PathProblem[]): Refusal {
  const sentence =
    `Nothing was pushed, because the hub has a newer version of ${formatCount(conflicts.length, 'path')}. ` +
    'Run office-cache pull --keep-both, which keeps yours beside theirs, and then push again.';
  const details = { conflicts, paths: conflicts.map(({ path }) => path) };
  return new Refusal('conflict_detected', withProblems(sentence, conflicts), { details });
}
