import type { Commit } from '../../../protocol/api/history.ts';
import type { JobOutcome } from '../../../protocol/api/jobs.ts';
import { describeOutcome, type Action } from '../../../protocol/job-words.ts';
import type { ReachedProject } from '../../accounts/project-access.ts';
import type { Markup } from '../../dashboard/render.ts';
import { pathTo, type PagePath, type Redirect } from '../../dashboard/view.ts';

export function canChange({ access, archived_at }: ReachedProject): boolean {
  return access === 'write' && archived_at === null;
}

/**
 * The action of one row's form. The key makes it the row's own, so that after a refusal only that row's dialog
 * opens again.
 */
export function rowAction(project: ReachedProject, verb: string, key: string | number): PagePath {
  return pathTo`/app/projects/${project.id}/${verb}/${key}`;
}

/** Back to the page with what was done, or on to the jobs if one is doing it. */
export function afterAction(action: Action, outcome: JobOutcome, to?: PagePath): Redirect {
  if (outcome.jobId) return { to: '/app/jobs', notice: 'That is large, so a job is doing it.' };
  return { to, notice: describeOutcome(action, outcome) };
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

/** Links to each folder above `path`. */
export function Crumbs({ project, path }: { project: ReachedProject; path: string }): Markup {
  const names = path === '' ? [] : path.split('/');
  return (
    <nav aria-label="Folders">
      {[project.name, ...names].map((name, depth) =>
        depth === names.length ? (
          <strong>{name}</strong>
        ) : (
          <>
            <a href={pathTo`/app/projects/${project.id}/files?path=${names.slice(0, depth).join('/')}`}>
              {name}
            </a>
            {' / '}
          </>
        ),
      )}
    </nav>
  );
}

export function Author({ commit }: { commit: Commit }): Markup {
  return (
    <>
      {commit.user}
      {commit.device && <small>{commit.device}</small>}
    </>
  );
}
