import { isoTime } from '../../base/clock.ts';
import type { Project } from '../../protocol/api/projects.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { hasRole, requireRole, type Actor } from '../accounts/actor.ts';
import { requireProject, type ReachedProject } from '../accounts/project-access.ts';
import { recordEvent } from '../activity/record.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import type { Db, Tables } from '../db/database.ts';
import { looksLikeId, newId } from '../db/ids.ts';

export function describeProject({ id, name, sequence, access, created_at }: ReachedProject): Project {
  return { id, name, sequence, access, createdAt: isoTime(created_at) };
}

export function createProject(hub: Hub, actor: Actor, name: string): Promise<Project> {
  requireRole(actor, 'member');
  if (looksLikeId(name)) throw new Refusal('invalid_name', 'That name looks like an id. Choose another.');
  return changeOrg(hub, actor.orgId, async (tx) => {
    const taken = await tx
      .selectFrom('projects')
      .select('id')
      .where('org_id', '=', actor.orgId)
      .where('name', '=', name)
      .where('deleted_at', 'is', null)
      .executeTakeFirst();
    if (taken) throw new Refusal('name_taken', `There is already a project "${name}". Choose another name.`);

    const id = newId('prj');
    const now = hub.clock.now();
    await tx
      .insertInto('projects')
      .values({
        id,
        org_id: actor.orgId,
        name,
        sequence: 0,
        keep_full_history: 1,
        version_count: 0,
        stored_bytes: 0,
        whole_from: 0,
        cursor_floor: 0,
        collected_before: 0,
        created_at: now,
      })
      .execute();
    await tx
      .insertInto('project_access')
      .values({ project_id: id, user_id: actor.userId, access: 'write' })
      .execute();
    await recordEvent(hub, tx, actor, {
      kind: 'project.created',
      project: { id, name },
      summary: `Created the project ${name}`,
    });
    return describeProject(await requireProject(tx, actor, id, 'read'));
  });
}

/** A project by its id, whoever is asking. */
export async function readProject(db: Db, id: string): Promise<Tables['projects']> {
  const project = await db.selectFrom('projects').selectAll().where('id', '=', id).executeTakeFirst();
  if (!project) throw new Refusal('project_not_found', `There is no project ${id}.`);
  if (project.deleted_at !== null)
    throw new Refusal('project_deleted', `The project "${project.name}" was deleted.`);
  return project;
}

export function requireUnarchived({ name, archived_at }: Tables['projects']): void {
  if (archived_at === null) return;
  throw new Refusal(
    'project_archived',
    `"${name}" is archived. An admin can run office-cache project unarchive.`,
  );
}

/** The projects that the actor can read, by name. */
export async function listProjects(hub: Hub, actor: Actor): Promise<Project[]> {
  if (actor.keyScope)
    return [describeProject(await requireProject(hub.db, actor, actor.keyScope.projectId, 'read'))];
  const rows = await hub.db
    .selectFrom('projects')
    .leftJoin('project_access', (join) =>
      join.onRef('project_id', '=', 'id').on('user_id', '=', actor.userId),
    )
    .selectAll('projects')
    .select('access')
    .where('projects.org_id', '=', actor.orgId)
    .where('deleted_at', 'is', null)
    .orderBy('name')
    .execute();
  return rows.flatMap((row) => {
    const access = hasRole(actor.role, 'admin') ? 'write' : row.access;
    return access ? [describeProject({ ...row, access })] : [];
  });
}
