import { secondMs } from '../../base/clock.ts';
import { inBatches } from '../../base/lists.ts';
import { recordEvent, type EventSource } from '../activity/record.ts';
import type { Hub } from '../core/hub.ts';
import type { Db } from '../db/database.ts';
import { newId } from '../db/ids.ts';
import { planSweep, type SweepTarget } from './plan.ts';
import { revokeGrants } from './revocations.ts';

export const sweepChoreName = 'sweeps';
/** How long the caches have to confirm before an attempt counts as failed. */
export const firstAttemptMs = 10 * secondMs;

/**
 * Call it inside the `changeOrg` that takes the access away. When that commits, the grants are revoked, the
 * hub's copies of the keys are gone and the purge orders are on offer. A chore then follows the devices.
 */
export async function startSweep(
  hub: Hub,
  tx: Db,
  source: EventSource,
  target: SweepTarget,
): Promise<string> {
  const org_id = source.orgId;
  const { subject, grants, purges } = await planSweep(tx, org_id, target);
  const revocation = grants && (await revokeGrants(hub, tx, org_id, grants));
  const id = newId('swp');
  const now = hub.clock.now();
  await tx
    .insertInto('sweeps')
    .values({
      id,
      org_id,
      number: (await lastSweepNumber(tx, org_id)) + 1,
      kind: target.kind,
      subject,
      user_id: grants?.userId,
      project_id: grants?.projectId,
      projects_total: grants?.projectId ? 1 : await countProjects(tx, org_id),
      revocation: revocation?.number,
      revocation_until: revocation?.until,
      state: 'in_progress',
      attempts: 0,
      next_attempt_at: now + firstAttemptMs,
      started_by: source.name,
      started_at: now,
    })
    .execute();

  const order = { sweep_id: id, org_id, task: 'purge', state: 'waiting' } as const;
  for (const batch of inBatches(purges, 500)) {
    await tx
      .insertInto('sweep_devices')
      .values(batch.map((party) => ({ ...party, ...order, id: newId('prg') })))
      .execute();
  }
  if (target.kind === 'project') {
    for (const table of ['node_keys', 'pins', 'block_drops'] as const) {
      await tx.deleteFrom(table).where('project_id', '=', target.projectId).execute();
    }
  }
  if (target.kind === 'cache' && purges[0]) {
    const { peer_id } = purges[0];
    await tx
      .deleteFrom('node_keys')
      .where((row) => row.and({ org_id, peer_id }))
      .execute();
  }

  await recordEvent(hub, tx, source, {
    kind: 'sweep.started',
    summary: `Began to revoke ${subject}`,
    detail: id,
  });
  hub.background.wake(sweepChoreName);
  return id;
}

async function lastSweepNumber(tx: Db, orgId: string): Promise<number> {
  const last = await tx
    .selectFrom('sweeps')
    .select('number')
    .where('org_id', '=', orgId)
    .orderBy('number', 'desc')
    .limit(1)
    .executeTakeFirst();
  return last?.number ?? 0;
}

async function countProjects(tx: Db, orgId: string): Promise<number> {
  const { count } = await tx
    .selectFrom('projects')
    .select((row) => row.fn.countAll<number>().as('count'))
    .where('org_id', '=', orgId)
    .where('deleted_at', 'is', null)
    .executeTakeFirstOrThrow();
  return count;
}
