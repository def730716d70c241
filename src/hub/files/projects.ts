import { isoTime } from '../../base/clock.ts';
import type { Project } from '../../protocol/api/projects.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { requireRole, type Actor } from '../accounts/actor.ts';
import { requireProject, type ReachedProject } from '../accounts/project-access.ts';
import { recordEvent } from '../activity/record.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import { newId } from '../db/ids.ts';

export function describeProject({ id, name, sequence, access, created_at }: ReachedProject): Project {
  return { id, name, sequence, access, createdAt: isoTime(created_at) };
}

export function createProject(hub: Hub, actor: Actor, name: string): Promise<Project> {
  requireRole(actor, 'member');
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
      .values({ id, org_id: actor.orgId, name, sequence: 0, created_at: now })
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
