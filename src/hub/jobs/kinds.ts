import { deleteJob, moveJob } from '../history/delete-and-move.ts';
import { revertJob } from '../history/revert.ts';
import { purgeJob } from '../history/purge.ts';
import { restoreJob } from '../history/trash.ts';
import { rollBackJob } from '../quarantine/roll-back.ts';
import { projectDeleteJob } from '../retention/delete-project.ts';
import type { JobKind } from './kind.ts';

export const jobKinds: readonly JobKind<unknown>[] = [
  deleteJob,
  moveJob,
  restoreJob,
  purgeJob,
  revertJob,
  rollBackJob,
  projectDeleteJob,
];
