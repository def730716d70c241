import { setImmediate } from 'node:timers/promises';
import { backoffMs } from '../../base/backoff.ts';
import { dayMs, hourMs, minuteMs, secondMs } from '../../base/clock.ts';
import type { Chore } from '../core/background.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import { refusalFor } from '../core/refusals.ts';
import type { Tables } from '../db/database.ts';
import { entriesPerStep, jobsChoreName, type JobKind } from './kind.ts';
import { jobKinds } from './kinds.ts';
import { takeStaged } from './staged.ts';
import { takeStep } from './start.ts';

type DueJob = Pick<Tables['jobs'], 'id' | 'org_id' | 'kind' | 'failures'>;

const retryBackoff = { firstMs: secondMs, longestMs: 5 * minuteMs };
const maxFailures = 20;
const keepFinishedMs = 30 * dayMs;

/** Gives each running job one step in turn, and the rest of the hub a turn between steps. */
export const runJobs: Chore = {
  name: jobsChoreName,
  async run(hub, signal) {
    for (;;) {
      const due = await hub.db
        .selectFrom('jobs')
        .select(['id', 'org_id', 'kind', 'failures'])
        .where('state', '=', 'running')
        .where((row) => row('failures', '=', 0).or('run_at', '<=', hub.clock.now()))
        // During an upgrade, a newer replica may start kinds that this one does not know.
        .where(
          'kind',
          'in',
          jobKinds.map(({ name }) => name),
        )
        .execute();
      if (due.length === 0) return;
      for (const job of due) {
        await setImmediate();
        if (signal.aborted) return;
        await advance(hub, job).catch((error: unknown) => noteFailure(hub, job, error));
      }
    }
  },
};

function advance(hub: Hub, { id, org_id, kind }: DueJob): Promise<void> {
  return changeOrg(hub, org_id, async (tx) => {
    const job = await tx.selectFrom('jobs').selectAll().where('id', '=', id).executeTakeFirst();
    if (job?.state === 'running')
      await takeStep(hub, tx, jobKinds.find(({ name }) => name === kind) as JobKind<unknown>, job);
  });
}

async function noteFailure(hub: Hub, job: DueJob, error: unknown): Promise<void> {
  const { transient, code, message } = refusalFor(error, hub.log);
  const failures = job.failures + 1;
  const now = hub.clock.now();
  await hub.db
    .updateTable('jobs')
    .set({ failures, reason: `${code}: ${message}` })
    .set(
      transient && failures < maxFailures
        ? { run_at: now + Math.ceil(backoffMs(failures, retryBackoff)) }
        : { state: 'failed', finished_at: now },
    )
    .where('id', '=', job.id)
    .where('state', '=', 'running')
    .execute();
}

/** Removes what canceled and failed jobs had staged, and old jobs. */
export const forgetJobs: Chore = {
  name: 'forget-jobs',
  everyMs: hourMs,
  async run({ db, clock }, signal) {
    const ended = db.selectFrom('jobs').select('id').where('state', 'in', ['canceled', 'failed']);
    for (const { id } of await ended.execute()) {
      while (!signal.aborted && (await takeStaged(db, id, entriesPerStep)).length > 0) await setImmediate();
    }
    if (signal.aborted) return;
    await db
      .deleteFrom('jobs')
      .where('finished_at', '<', clock.now() - keepFinishedMs)
      .execute();
  },
};
