import { rowsPerPage, type Paged, type Version } from '../../protocol/api/history.ts';
import type { Entry } from '../../protocol/entries.ts';
import { Refusal } from '../../protocol/refusal.ts';
import type { Actor } from '../accounts/actor.ts';
import { requireProject } from '../accounts/project-access.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import type { Db, Tables } from '../db/database.ts';
import { readCommits, requireCommit } from '../files/commits.ts';
import { readEntries } from '../files/entries.ts';
import { entryOf, isAlike } from '../files/state.ts';
import { readVersions, type VersionKey, type VersionRow } from '../files/versions.ts';
import { writeCommit } from '../files/write-commit.ts';
import { noSuchPath } from './browse.ts';
import { describeCommit } from './commits.ts';
import { pageOf } from './paging.ts';

function describeVersion({ path, kind, size, replaced_by }: VersionRow, commit: Tables['commits']): Version {
  return { path, kind, size, current: replaced_by === null, commit: describeCommit(commit) };
}

export async function listVersions(
  hub: Hub,
  actor: Actor,
  projectRef: string,
  { path, after }: { path: string; after?: number },
): Promise<Paged<Version>> {
  const project = await requireProject(hub.db, actor, projectRef, 'read');
  const rows = await hub.db
    .selectFrom('versions')
    .selectAll()
    .where('project_id', '=', project.id)
    .where('path', '=', path)
    .where('version', '<', after ?? project.sequence + 1)
    .orderBy('version', 'desc')
    .limit(rowsPerPage + 1)
    .execute();
  if (rows.length === 0 && after === undefined) throw noSuchPath(project.name, path);
  const commitOf = await readCommits(hub.db, project.id, rows);
  return pageOf(
    rows.map((row) => describeVersion(row, commitOf(row))),
    (last) => last.commit.sequence,
  );
}

export async function listCommitVersions(
  hub: Hub,
  actor: Actor,
  projectRef: string,
  commitRef: string,
  after = '',
): Promise<Paged<Version>> {
  const project = await requireProject(hub.db, actor, projectRef, 'read');
  const commit = await requireCommit(hub.db, project, commitRef);
  const rows = await hub.db
    .selectFrom('versions')
    .selectAll()
    .where('project_id', '=', project.id)
    .where('version', '=', commit.sequence)
    .where('path', '>', after)
    .orderBy('path')
    .limit(rowsPerPage + 1)
    .execute();
  return pageOf(
    rows.map((row) => describeVersion(row, commit)),
    (last) => last.path,
  );
}

/** A version that is kept and is not a deletion. */
export async function requireVersion(db: Db, projectId: string, key: VersionKey): Promise<Entry> {
  const row = (await readVersions(db, projectId, [key])).get(key.path);
  const choose = 'Choose one from office-cache history versions.';
  if (!row) throw new Refusal('entry_not_found', `"${key.path}" has no version ${key.version}. ${choose}`);
  if (row.kind === 'deleted')
    throw new Refusal('entry_deleted', `Version ${key.version} deleted "${key.path}". ${choose}`);
  return entryOf(row);
}

export function restoreVersion(
  hub: Hub,
  actor: Actor,
  projectRef: string,
  key: VersionKey,
): Promise<{ changed: boolean; sequence: number }> {
  return changeOrg(hub, actor.orgId, async (tx) => {
    const { id: projectId } = await requireProject(tx, actor, projectRef, 'write');
    const after = await requireVersion(tx, projectId, key);
    const before = (await readEntries(tx, projectId, [key.path])).get(key.path);
    const changed = !before || !isAlike(before, after);
    const changes = changed ? [{ path: key.path, before, after }] : [];
    return {
      changed,
      sequence: await writeCommit(hub, tx, actor, { projectId, operation: 'restore', changes }),
    };
  });
}
