import { readOrgSetting } from '../accounts/org-settings.ts';
import { RefuseAfterCommit, type Hub } from '../core/hub.ts';
import type { Db } from '../db/database.ts';
import type { PendingCommit } from '../files/guards.ts';
import { noteRefused, withoutExcused } from './excuses.ts';
import { takeInRecent } from './extent.ts';
import { openAlert, openBlock, type Opening } from './open.ts';
import { findOverwrites } from './overwrites.ts';
import { alertBar, blockBar, readWindowMs } from './settings.ts';
import { findAlert, quarantined } from './standing.ts';
import { countOverwrites, recordOverwrites } from './tally.ts';
import type { Watched } from './watched.ts';

/**
 * Counts a push against the bars. It must be the commit's last guard: a block is committed, in place of the push
 * that it refuses, under the same hold on the organization. So no other commit comes between the two.
 */
export async function watchPush(hub: Hub, tx: Db, commit: PendingCommit): Promise<void> {
  const { orgId, userId, device } = commit.actor;
  const now = hub.clock.now();
  const since = now - (await readWindowMs(tx, orgId));
  const push: Watched = { ...commit, machine: device?.peerId ?? '', now, since };
  const overwrites = await withoutExcused(tx, push, await findOverwrites(tx, push));
  if (overwrites.length > 0) {
    await recordOverwrites(tx, push, overwrites);
    const bar = await readOrgSetting(tx, orgId, blockBar);
    const inAll = await countOverwrites(tx, userId, since);
    if (inAll >= bar) {
      const here = await countOverwrites(tx, userId, since, { machine: push.machine });
      const opening = {
        ...openingOf(push),
        cause: here >= bar ? 'machine' : 'user',
        overwritten: inAll,
        bar,
      } as const;
      await noteRefused(tx, push, overwrites);
      throw new RefuseAfterCommit(quarantined(await openBlock(hub, tx, { orgId }, opening, since)));
    }
  }
  await watchAlertBar(hub, tx, push, overwrites.length > 0);
}

function openingOf({ actor }: Watched): Omit<Opening, 'cause' | 'overwritten'> {
  return {
    org_id: actor.orgId,
    user_id: actor.userId,
    user_name: actor.name,
    user_email: actor.email,
    machine_label: actor.device?.label,
  };
}

/** While a machine is at the bar, its pushes belong to the user's one open alert. */
async function watchAlertBar(hub: Hub, tx: Db, push: Watched, overwrites: boolean): Promise<void> {
  const { actor, machine, project, sequence, now, since } = push;
  const open = await findAlert(tx, actor.userId, now);
  if (!open && !overwrites) return;
  const bar = await readOrgSetting(tx, actor.orgId, alertBar);
  const overwritten = await countOverwrites(tx, actor.userId, since, { machine, dismissed: 0 });
  if (overwritten < bar) return;

  const alert =
    open ?? (await openAlert(hub, tx, { ...openingOf(push), cause: 'machine', overwritten, bar }));
  await takeInRecent(tx, alert, since, machine);
  await tx
    .insertInto('incident_commits')
    .values({ incident_id: alert.id, project_id: project.id, sequence, machine })
    .execute();
  await tx
    .updateTable('incidents')
    .set({ active_at: now, overwritten: Math.max(overwritten, alert.overwritten) })
    .where('id', '=', alert.id)
    .execute();
}
