import { isoTime } from '../../base/clock.ts';
import type { Job } from '../../protocol/api/jobs.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { hasRole, type Actor } from '../accounts/actor.ts';
import { recordEvent } from '../activity/record.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import type { Db, Tables } from '../db/database.ts';
import { jobKinds } from './kinds.ts';

const maxListed = 100;

function describeJob(job: Tables['jobs']): Job {
  const { kind, summary, state, done, total, skipped, reason } = job;
  return {
    jobId: job.id,
    kind,
    summary,
    projectId: job.project_id,
    state,
    done,
    total,
    unit: 'entries',
    skipped,
    cancellable: state === 'running' && job.staging === 1,
    reason,
    createdAt: isoTime(job.created_at),
  };
}

function visibleJobs(db: Db, actor: Actor) {
  const jobs = db.selectFrom('jobs').selectAll().where('org_id', '=', actor.orgId);
  return hasRole(actor.role, 'admin') ? jobs : jobs.where('user_id', '=', actor.userId);
}

function noSuchJob(id: string): Refusal {
  return new Refusal('not_found', `You have no job "${id}". See office-cache op list.`);
}

export async function listJobs(hub: Hub, actor: Actor): Promise<Job[]> {
  const rows = await visibleJobs(hub.db, actor).orderBy('created_at', 'desc').limit(maxListed).execute();
  return rows.map(describeJob);
}

export async function getJob(hub: Hub, actor: Actor, id: string): Promise<Job> {
  const row = await visibleJobs(hub.db, actor).where('id', '=', id).executeTakeFirst();
  if (!row) throw noSuchJob(id);
  return describeJob(row);
}

export async function cancelJob(hub: Hub, actor: Actor, id: string): Promise<Job & { changed: boolean }> {
  const changed = await changeOrg(hub, actor.orgId, async (tx) => {
    const job = await visibleJobs(tx, actor).where('id', '=', id).executeTakeFirst();
    if (!job) throw noSuchJob(id);
    if (job.state === 'canceled') return false;
    requireCancellable(
      describeJob(job),
      jobKinds.some(({ name, stages }) => name === job.kind && stages),
    );
    await tx
      .updateTable('jobs')
      .set({ state: 'canceled', finished_at: hub.clock.now() })
      .where('id', '=', id)
      .execute();
    await recordEvent(hub, tx, actor, { kind: 'job.canceled', summary: `Canceled the job: ${job.summary}` });
    return true;
  });
  return { ...(await getJob(hub, actor, id)), changed };
}

function requireCancellable({ jobId, kind, state, cancellable }: Job, kindCanBeCanceled: boolean): void {
  if (cancellable) return;
  const follow = state === 'running' ? `It goes on: see office-cache op wait ${jobId}.` : `It has ${state}.`;
  throw kindCanBeCanceled
    ? new Refusal('too_late', `It is too late to cancel this ${kind} job. ${follow}`)
    : new Refusal('not_cancellable', `A ${kind} job cannot be canceled. ${follow}`);
}
