import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isoTime } from '../base/clock.ts';

// An engine keeps this file for as long as it runs, so one that is found later tells of a crash, a kill or a power cut.
const markerIn = (folder: string): string => join(folder, 'running');

export interface UnfinishedRun {
  startedAt: string | null;
}

/** The run that left its marker in `folder`. Ask only while no engine is running there. */
export async function unfinishedRun(folder: string): Promise<UnfinishedRun | null> {
  const text = await readFile(markerIn(folder), 'utf8').catch(() => undefined);
  if (text === undefined) return null;
  const ms = Date.parse(text.trim());
  return { startedAt: Number.isNaN(ms) ? null : isoTime(ms) };
}

/** Call it with the folder's lock held, and call `stop` for an orderly end. A full disk costs only the marker. */
export async function markRunning(
  folder: string,
): Promise<{ unfinished: UnfinishedRun | null; stop(): Promise<void> }> {
  const unfinished = await unfinishedRun(folder);
  const marker = markerIn(folder);
  await writeFile(marker, `${isoTime(Date.now())}\n`, { mode: 0o600, flush: true }).catch(() => {});
  return { unfinished, stop: () => rm(marker, { force: true }).catch(() => {}) };
}
