import type { JobOutcome } from '../../protocol/api/jobs.ts';
import type { Actor } from '../accounts/actor.ts';
import { requireProject } from '../accounts/project-access.ts';
import type { Hub } from '../core/hub.ts';
import type { Db } from '../db/database.ts';
import { requireWholeCommit } from '../files/commits.ts';
import { requireUnarchived } from '../files/projects.ts';
import { readVersionsAt, selectVersionsAfter, type VersionKey } from '../files/versions.ts';
import type { JobKind } from '../jobs/kind.ts';
import { startWork } from '../jobs/start.ts';
import { hasHistory, noSuchPath } from './browse.ts';
import { within } from './paging.ts';
import { applyStaged, stage } from './put-back.ts';

interface Revert {
  projectId: string;
  path: string;
  to: number;
  /** The project's sequence when it was asked for. What changes after that is left alone. */
  through: number;
  /** The last version that was staged, or null once they all are. */
  staged: VersionKey | null;
}

function selectChanged(db: Db, { projectId, path, through }: Revert, after: VersionKey) {
  return selectVersionsAfter(db, projectId, after)
    .where('version', '<=', through)
    .where('replaced_by', 'is', null)
    .$if(path !== '', (query) => query.where(within(path)));
}

export const revertJob: JobKind<Revert> = {
  name: 'revert',
  waitsFor: ['delete', 'move', 'restore'],
  stages: true,
  async step(hub, tx, step) {
    const { position, limit } = step;
    if (!position.staged) {
      const applied = await applyStaged(hub, tx, step, 'revert');
      return { ...applied, next: applied.done < limit ? undefined : position };
    }
    const changed = await selectChanged(tx, position, position.staged)
      .select(['path', 'version'])
      .orderBy('version')
      .orderBy('path')
      .limit(limit)
      .execute();
    const then = await readVersionsAt(
      tx,
      position.projectId,
      changed.map(({ path }) => path),
      position.to,
    );
    const items = changed.map(({ path, version }) => ({
      path,
      ifVersion: version,
      toVersion: then.get(path)?.version ?? null,
    }));
    await stage(tx, step.jobId, position.projectId, items);
    return { done: 0, staging: true, next: { ...position, staged: changed[limit - 1] ?? null } };
  },
};

/** Puts a project, or a path in it, back as it was at a commit. That adds to the history and erases none. */
export function revert(
  hub: Hub,
  actor: Actor,
  projectRef: string,
  request: { to: string; path: string },
): Promise<JobOutcome> {
  return startWork(hub, actor, async (tx) => {
    const { path } = request;
    const project = await requireProject(tx, actor, projectRef, 'write');
    requireUnarchived(project);
    const to = await requireWholeCommit(tx, project, request.to);
    if (!(await hasHistory(tx, project.id, path))) throw noSuchPath(project.name, path);

    const staged = { version: to + 1, path: '' };
    const position: Revert = { projectId: project.id, path, to, through: project.sequence, staged };
    const { total } = await selectChanged(tx, position, staged)
      .select((row) => row.fn.countAll<number>().as('total'))
      .executeTakeFirstOrThrow();
    const summary = `Revert ${path === '' ? '' : `"${path}" in `}${project.name} to commit ${to}`;
    return { kind: revertJob, summary, projectId: project.id, path, position, total, sparesFrom: to + 1 };
  });
}
