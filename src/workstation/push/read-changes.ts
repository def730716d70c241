import { systemCode } from '../../base/errors.ts';
import { sum } from '../../base/lists.ts';
import type { Block } from '../../protocol/block.ts';
import type { Change } from '../../protocol/entries.ts';
import { isRefusal } from '../../protocol/refusal.ts';
import type { Folder } from '../folder/folder.ts';
import { readFile, type ReadFile } from '../folder/read-file.ts';
import { stampOf } from '../folder/stamp.ts';
import type { Synced } from '../folder/state.ts';
import type { Uploader } from '../line/upload.ts';
import { problemOf, progressOf, type PathProblem, type Watch } from '../report.ts';
import { executableOf, type SurveyedFile } from './survey.ts';

export type ChangedFile = ReadFile & { location: string; change: Change };

/** What a survey's files turned out to hold. One that has gone since is in no list. */
export interface Reading {
  changed: ChangedFile[];
  /** Only touched. The caller should record their new stamps. */
  unchanged: { synced: Synced; stamp: string }[];
  failed: PathProblem[];
}

/** Reads files and, given an uploader, sends their blocks. It leaves the folder's state alone. */
export async function readChanges(
  folder: Folder,
  files: readonly SurveyedFile[],
  uploader: Uploader | undefined,
  watch: Watch,
): Promise<Reading> {
  const advance = progressOf(sum(files.map(({ size }) => size)), watch);
  const onBlock = (block: Block): Promise<void> | undefined => {
    advance(block.bytes.length);
    return uploader?.add(block);
  };
  const reading: Reading = { changed: [], unchanged: [], failed: [] };
  for (const { path, location, synced } of files) {
    const file = await readFile(location, { signal: watch.signal, onBlock }).catch((error: unknown) => {
      watch.signal?.throwIfAborted();
      if (isRefusal(error)) throw error;
      if (systemCode(error) !== 'ENOENT') reading.failed.push(problemOf(path, error));
    });
    if (!file) continue;
    const { content, stats } = file;
    const executable = executableOf(folder, stats, synced);
    folder.layouts.remember(content, file.spans);
    if (synced?.kind === 'file' && synced.content.root === content.root && synced.executable === executable) {
      reading.unchanged.push({ synced, stamp: stampOf(stats) });
      continue;
    }
    for (const manifest of file.manifests) await uploader?.add(manifest);
    const [base, mtimeMs] = [synced?.version ?? null, Math.floor(stats.mtimeMs)];
    const change = { kind: 'file', path, base, content, executable, mtimeMs } as const;
    reading.changed.push({ ...file, location, change });
  }
  await uploader?.finish();
  return reading;
}

export function stampsOf(files: readonly ChangedFile[]): Map<string, string> {
  return new Map(files.map(({ change, stats }) => [change.path, stampOf(stats)]));
}
