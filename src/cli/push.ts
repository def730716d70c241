import type { Command } from 'commander';
import { formatBytes, formatCount } from '../base/format.ts';
import { push, type PushResult } from '../workstation/push/push.ts';
import { listProblems } from '../workstation/report.ts';
import { confirm } from './output.ts';
import { runTransfer } from './transfer.ts';

export function define(command: Command): void {
  command
    .argument('[dir]', 'the folder', '.')
    .option('-p, --project <name>', 'the project; needed only the first time')
    .option('-m, --message <text>', 'name the commit, so that pull --at can ask for it')
    .action((folder: string, { project, message }: { project?: string; message?: string }) =>
      runTransfer(
        command,
        (watch) =>
          push({
            folder,
            project,
            message,
            confirmDeletions: (question) => confirm(command, question),
            ...watch,
          }),
        (result) => [...describeChanges(result, message), ...describeSkipped(result)],
      ),
    );
}

function describeChanges(result: PushResult, message: string | undefined): string[] {
  const { project, sequence, files, folders, removed, bytesToHub, bytesToCache } = result;
  const counts = Object.entries({ file: files, 'new folder': folders, deletion: removed })
    .filter(([, count]) => count > 0)
    .map(([noun, count]) => formatCount(count, noun));
  if (counts.length === 0) {
    const unnamed = message === undefined ? '' : ' No commit was made, so none was named.';
    return [`Nothing to push to ${project}, which is at sequence ${sequence}.${unnamed}`];
  }
  return [
    `Pushed ${counts.join(', ')} to ${project}, now at sequence ${sequence}.`,
    `${formatBytes(bytesToHub)} went to the hub, and ${formatBytes(bytesToCache)} to the cache.`,
  ];
}

function describeSkipped({ skipped }: PushResult): string[] {
  return skipped.length > 0
    ? [`Skipped ${formatCount(skipped.length, 'path')}:`, ...listProblems(skipped)]
    : [];
}
