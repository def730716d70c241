import { formatCount } from '../../base/format.ts';
import { inBatches } from '../../base/lists.ts';
import type { JobOutcome } from '../../protocol/api/jobs.ts';
import { requireRole, type Actor } from '../accounts/actor.ts';
import { requireProject } from '../accounts/project-access.ts';
import { recordEvent } from '../activity/record.ts';
import type { Hub } from '../core/hub.ts';
import { countRemoved } from '../files/limits.ts';
import { readProject, requireUnarchived } from '../files/projects.ts';
import { rowsPerStatement } from '../files/state.ts';
import type { JobKind } from '../jobs/kind.ts';
import { startWork } from '../jobs/start.ts';
import { afterPurgeMs, requestCleanup } from '../retention/schedule.ts';
import { firstSparedCommit } from '../retention/spared.ts';
import { countDeletions, nextDeletions, type TrashWalk } from './deletions.ts';

/** The deletion itself stays, so that a workstation that was away still learns of it. */
export const purgeJob: JobKind<TrashWalk> = {
  name: 'purge',
  waitsFor: ['delete', 'restore'],
  async step(hub, tx, { position, limit }) {
    const project = await readProject(tx, position.projectId);
    const deletions = await nextDeletions(tx, position, limit);
    const spared = await firstSparedCommit(tx, project.id);
    const paths = deletions.filter(({ version }) => version < spared).map(({ path }) => path);
    for (const batch of inBatches(paths, rowsPerStatement)) {
      const removed = await tx
        .deleteFrom('versions')
        .where('project_id', '=', project.id)
        .where('path', 'in', batch)
        .where('replaced_by', 'is not', null)
        .returning(['kind', 'size'])
        .execute();
      await countRemoved(hub, tx, project.id, removed);
      await tx
        .updateTable('versions')
        .set({ trashed_at: null })
        .where('project_id', '=', project.id)
        .where('path', 'in', batch)
        .execute();
    }
    if (paths.length > 0) await requestCleanup(tx, { projectId: project.id }, hub.clock.now() + afterPurgeMs);
    const last = deletions[limit - 1];
    return {
      done: deletions.length,
      skipped: deletions.length - paths.length,
      next: last && { ...position, after: last.path },
    };
  },
};

/** Destroys every version of what is in the trash at or under `path`, except what retention must spare. */
export function purgeTrash(
  hub: Hub,
  actor: Actor,
  projectRef: string,
  { path, expired }: { path: string; expired: boolean },
): Promise<JobOutcome> {
  requireRole(actor, 'admin');
  return startWork(hub, actor, async (tx) => {
    const project = await requireProject(tx, actor, projectRef, 'write');
    requireUnarchived(project);
    const position = { projectId: project.id, path, expired, through: project.sequence };
    const total = await countDeletions(tx, project, position);
    const what = path === '' ? 'the trash' : `"${path}"`;
    if (total > 0) {
      const detail = formatCount(total, 'entry', 'entries');
      await recordEvent(hub, tx, actor, { kind: 'trash.purged', project, summary: `Purged ${what}`, detail });
    }
    return {
      kind: purgeJob,
      summary: `Purge ${what} in ${project.name}`,
      projectId: project.id,
      path,
      position,
      total,
    };
  });
}
