import type { NodeSummary } from '../../protocol/api/caches.ts';
import { requireRole, type Actor } from '../accounts/actor.ts';
import type { Hub } from '../core/hub.ts';
import { summarizeNode, thisMonday, usageInWeek, weekTotals } from './list.ts';
import { stateOf } from './node.ts';

const rowsPerPage = 100;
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

/** An open dashboard asks every few seconds, so only the caches that it shows are read in full. */
export async function overviewOf(
  hub: Hub,
  actor: Actor,
  { search = '', from }: { search?: string; from: number },
): Promise<FleetOverview> {
  requireRole(actor, 'admin');
  const { db } = hub;
  const now = hub.clock.now();
  const rows = await db
    .selectFrom('nodes')
    .select(['id', 'name', 'site', 'bound_at', 'approved_at', 'last_announce_at', 'troubled'])
    .where('org_id', '=', actor.orgId)
    .where('revoked_at', 'is', null)
    .orderBy('name')
    .execute();
  const byState = Object.groupBy(rows, (row) => stateOf(row, now));
  const needle = search.trim().toLowerCase();
  const found = needle
    ? rows.filter(({ name, site }) => `${name}\n${site}`.toLowerCase().includes(needle))
    : rows;
  // Trouble comes first only where it could otherwise be pages away. A short list keeps still.
  const urgencyOf = (row: (typeof rows)[number]): number => urgencies[stateOf(row, now)] || row.troubled;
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
