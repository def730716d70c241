import { dayMs, minuteMs } from '../../base/clock.ts';
import type { Db } from '../db/database.ts';

export const cleanupChoreName = 'clean-up';
export const cleanupEveryMs = dayMs;
/** Lets a run of purges share one clean-up. */
export const afterPurgeMs = 10 * minuteMs;

/** Brings forward the next clean-up of a project, or of all an organization's. By default it is then due at once. */
export async function requestCleanup(
  tx: Db,
  of: { projectId: string } | { orgId: string },
  dueAt = 0,
): Promise<void> {
  await tx
    .updateTable('projects')
    .set({ cleanup_due_at: dueAt })
    .where((row) => ('orgId' in of ? row('org_id', '=', of.orgId) : row('id', '=', of.projectId)))
    .where('deleted_at', 'is', null)
    .where('cleanup_due_at', '>', dueAt)
    .execute();
}
