import { setImmediate } from 'node:timers/promises';
import { dayMs, hourMs } from '../../base/clock.ts';
import { readOrgSetting } from '../accounts/org-settings.ts';
import type { Chore } from '../core/background.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import type { Db } from '../db/database.ts';
import { rowsPerStatement } from '../files/state.ts';
import { retentionDays } from './settings.ts';

/** Removes activity by the organization's window. A user's own window never applies to it. */
export const pruneActivity: Chore = {
  name: 'prune-activity',
  everyMs: hourMs,
  async run(hub, signal) {
    for (const { id } of await hub.db.selectFrom('orgs').select('id').execute()) {
      while (!signal.aborted && (await changeOrg(hub, id, (tx) => removeSome(hub, tx, id))))
        await setImmediate();
    }
  },
};

/** An event that a working webhook has yet to get is kept until it has. Gives whether it removed any. */
async function removeSome(hub: Hub, tx: Db, orgId: string): Promise<boolean> {
  const cutoff = hub.clock.now() - (await readOrgSetting(tx, orgId, retentionDays)) * dayMs;
  const { delivered } = await tx
    .selectFrom('webhooks')
    .select((row) => row.fn.min<number | null>('delivered_through').as('delivered'))
    .where('org_id', '=', orgId)
    .where('disabled_at', 'is', null)
    .executeTakeFirstOrThrow();
  const oldest = await tx
    .selectFrom('events')
    .select('number')
    .where('org_id', '=', orgId)
    .where('occurred_at', '<=', cutoff)
    .orderBy('occurred_at')
    .limit(rowsPerStatement)
    .execute();
  const numbers = oldest.map(({ number }) => number).filter((number) => number <= (delivered ?? Infinity));
  if (numbers.length === 0) return false;
  await tx.deleteFrom('events').where('org_id', '=', orgId).where('number', 'in', numbers).execute();
  await skipRemoved(tx, orgId, Math.max(...numbers));
  return true;
}

/** Moves the cursors of disabled webhooks past what is gone, and never past an event that is still there. */
async function skipRemoved(tx: Db, orgId: string, lastRemoved: number): Promise<void> {
  const first = await tx
    .selectFrom('events')
    .select('number')
    .where('org_id', '=', orgId)
    .orderBy('number')
    .limit(1)
    .executeTakeFirst();
  const goneThrough = first ? first.number - 1 : lastRemoved;
  await tx
    .updateTable('webhooks')
    .set({ delivered_through: goneThrough })
    .where('org_id', '=', orgId)
    .where('delivered_through', '<', goneThrough)
    .execute();
}
