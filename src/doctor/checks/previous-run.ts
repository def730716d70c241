import { pass, warn, type Check, type Probe } from '../check.ts';
import type { UnfinishedRun } from '../run-marker.ts';

/** `readLog` is the command that shows the engine's log, or the log's path. */
export function previousRun(unfinished: Probe<UnfinishedRun | null>, readLog: string): Check {
  return {
    name: 'previous run',
    async run(signal) {
      const run = await unfinished(signal);
      if (!run) return pass('No sign of an abnormal end.');
      return warn(
        `The run ${run.startedAt ? `that began at ${run.startedAt}` : 'before'} ended abnormally: by a crash, a kill or a power cut.`,
        `Look for the cause in its log: ${readLog}`,
      );
    },
  };
}
