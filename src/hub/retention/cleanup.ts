import { hourMs } from '../../base/clock.ts';
import { formatBytes, formatCount } from '../../base/format.ts';
import { recordEvent } from '../activity/record.ts';
import type { Chore } from '../core/background.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import { refusalFor } from '../core/refusals.ts';
import type { Tables } from '../db/database.ts';
import { collect, pushGraceMs } from './collect.ts';
import { eraseProject } from './delete-project.ts';
import { expireTrash, expireVersions, forgetDeletions } from './expire.ts';
import { cleanupChoreName, cleanupEveryMs } from './schedule.ts';

type Project = Tables['projects'];
type Tally = Omit<Tables['cleanups'], 'project_id' | 'finished_at'>;

/** When a clean-up is tried again if it failed or its replica died. */
const retryAfterMs = 2 * hourMs;

export const cleanUpProjects: Chore = {
  name: cleanupChoreName,
  async run(hub, signal) {
    while (!signal.aborted) {
      const now = hub.clock.now();
      const project = await hub.db
        .selectFrom('projects')
        .selectAll()
        .where('cleanup_due_at', '<=', now)
        .orderBy('cleanup_due_at')
        .limit(1)
        .executeTakeFirst();
      if (!project) return;
      const claimed = now + retryAfterMs;
      if (!(await reschedule(hub, project.id, project.cleanup_due_at, claimed))) continue;
      const next = await attend(hub, project, now, signal);
      await reschedule(hub, project.id, claimed, signal.aborted ? now : (next ?? claimed));
    }
  },
};

/** False if the time is no longer `from`: another replica took the clean-up, or someone has asked for a new one. */
async function reschedule(hub: Hub, projectId: string, from: number, to: number): Promise<boolean> {
  const { numUpdatedRows } = await hub.db
    .updateTable('projects')
    .set({ cleanup_due_at: to })
    .where('id', '=', projectId)
    .where('cleanup_due_at', '=', from)
    .executeTakeFirstOrThrow();
  return numUpdatedRows > 0;
}

/** Gives the time of the project's next clean-up, or `undefined` if this one should be tried again. */
async function attend(
  hub: Hub,
  project: Project,
  now: number,
  signal: AbortSignal,
): Promise<number | undefined> {
  try {
    if (project.deleted_at === null) {
      await cleanUp(hub, project, signal);
      return now + cleanupEveryMs;
    }
    await eraseProject(hub, project, signal);
    // Once more, for the blob of an upload that was under way at the deletion.
    return now < project.deleted_at + pushGraceMs ? now + pushGraceMs : Number.MAX_SAFE_INTEGER;
  } catch (err) {
    if (!signal.aborted) hub.log.warn({ err, projectId: project.id }, 'a clean-up stopped short');
    return undefined;
  }
}

/** Applies retention to one project, collects its blocks, and records what that removed, even if it then fails. */
export async function cleanUp(hub: Hub, project: Project, signal: AbortSignal): Promise<void> {
  const tally: Tally = {
    trash_expired: 0,
    versions_expired: 0,
    blocks_removed: 0,
    bytes_freed: 0,
    bytes_moved_cold: 0,
    failure: null,
  };
  try {
    // An archived project is frozen: nothing in it expires.
    if (project.archived_at === null) {
      tally.trash_expired = await expireTrash(hub, project, signal);
      tally.versions_expired = await expireVersions(hub, project, signal);
      await forgetDeletions(hub, project, signal);
    }
    await collect(hub, project, tally, signal);
  } catch (error) {
    tally.failure = signal.aborted ? 'The hub was stopped.' : refusalFor(error, hub.log).message;
    throw error;
  } finally {
    await record(hub, project, tally);
  }
}

function record(hub: Hub, project: Project, tally: Tally): Promise<void> {
  return changeOrg(hub, project.org_id, async (tx) => {
    const row = { ...tally, finished_at: hub.clock.now() };
    await tx
      .insertInto('cleanups')
      .values({ project_id: project.id, ...row })
      .onConflict((conflict) => conflict.column('project_id').doUpdateSet(row))
      .execute();
    const { trash_expired, versions_expired, blocks_removed, bytes_freed, bytes_moved_cold } = tally;
    if (trash_expired + versions_expired + bytes_freed + bytes_moved_cold === 0) return;
    await recordEvent(
      hub,
      tx,
      { orgId: project.org_id },
      {
        kind: 'project.cleaned',
        project,
        summary: `The clean-up removed ${formatCount(versions_expired, 'version')} and freed ${formatBytes(bytes_freed)}`,
        detail:
          `${formatCount(trash_expired, 'entry', 'entries')} left the trash, ${formatCount(blocks_removed, 'block')} ` +
          `removed, ${formatBytes(bytes_moved_cold)} moved to the cold store`,
      },
    );
  });
}
