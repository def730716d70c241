import { setImmediate } from 'node:timers/promises';
import type { NodeSummary } from '../../protocol/api/caches.ts';
import { requireRole, type Actor } from '../accounts/actor.ts';
import type { Hub } from '../core/hub.ts';
import type { Db } from '../db/database.ts';
import { summarizeNode, thisMonday, usageInWeek, weekTotals } from './list.ts';
import { stateOf } from './node.ts';
import type { Node } from './tables.ts';

const rowsPerPage = 100;
const rowsPerRead = 1000;
const maxApprovalsShown = 3;

/** The fleet's totals, with one page of its caches. */
export interface FleetOverview {
  caches: number;
  online: number;
  bytesServedThisWeek: number;
  bytesFromHubThisWeek: number;
  awaitingApproval: NodeSummary[];
  page: NodeSummary[];
  /** The `from` of the next page. */
  next: number | null;
}

const urgencies = { awaiting_approval: 3, offline: 2, online: 0 };

const briefColumns = [
  'id',
  'name',
  'site',
  'bound_at',
  'approved_at',
  'last_announce_at',
  'troubled',
] as const;
type Brief = Pick<Node, (typeof briefColumns)[number]>;

/** By name. SQLite holds up the process while it reads, so announces get a turn between the batches. */
async function readBriefs(db: Db, orgId: string): Promise<Brief[]> {
  const briefs: Brief[] = [];
  for (;;) {
    const batch = await db
      .selectFrom('nodes')
      .select(briefColumns)
      .where('org_id', '=', orgId)
      .where('revoked_at', 'is', null)
      .where('name', '>', briefs.at(-1)?.name ?? '')
      .orderBy('name')
      .limit(rowsPerRead)
      .execute();
    briefs.push(...batch);
    if (batch.length < rowsPerRead) return briefs;
    await setImmediate();
  }
}

/** An open dashboard asks every few seconds, so only the caches that it shows are read in full. */
export async function overviewOf(
  hub: Hub,
  actor: Actor,
  { search = '', from }: { search?: string; from: number },
): Promise<FleetOverview> {
  requireRole(actor, 'admin');
  const { db } = hub;
  const now = hub.clock.now();
  const rows = await readBriefs(db, actor.orgId);
  const byState = Object.groupBy(rows, (row) => stateOf(row, now));
  const needle = search.trim().toLowerCase();
  const found = needle
    ? rows.filter(({ name, site }) => `${name}\n${site}`.toLowerCase().includes(needle))
    : rows;
  // Trouble comes first only where it could otherwise be pages away. A short list keeps still.
  const urgencyOf = (row: Brief): number => urgencies[stateOf(row, now)] || row.troubled;
  if (found.length > rowsPerPage) found.sort((a, b) => urgencyOf(b) - urgencyOf(a));

  const monday = await thisMonday(hub, actor.orgId);
  const summarize = async (some: readonly { id: string }[] = []): Promise<NodeSummary[]> => {
    const ids = some.map(({ id }) => id);
    if (ids.length === 0) return [];
    const nodes = await db.selectFrom('nodes').selectAll().where('id', 'in', ids).execute();
    const weeks = await weekTotals(db, actor.orgId, monday, ids);
    return nodes
      .sort((a, b) => ids.indexOf(a.id) - ids.indexOf(b.id))
      .map((node) => summarizeNode(node, weeks.get(node.id), now));
  };
  const totals = await usageInWeek(db, actor.orgId, monday)
    .select((row) => [
      row.fn.sum<number | null>('bytes_served').as('served'),
      row.fn.sum<number | null>('bytes_from_hub').as('drawn'),
    ])
    .executeTakeFirstOrThrow();
  return {
    caches: rows.length,
    online: byState.online?.length ?? 0,
    bytesServedThisWeek: totals.served ?? 0,
    bytesFromHubThisWeek: totals.drawn ?? 0,
    awaitingApproval: await summarize(byState.awaiting_approval?.slice(0, maxApprovalsShown)),
    page: await summarize(found.slice(from, from + rowsPerPage)),
    next: from + rowsPerPage < found.length ? from + rowsPerPage : null,
  };
}
