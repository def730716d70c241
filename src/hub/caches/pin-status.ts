import { isoTime } from '../../base/clock.ts';
import type { PinReport } from '../../protocol/announce.ts';
import type { PinStatus } from '../../protocol/api/caches.ts';
import { requireRole, type Actor } from '../accounts/actor.ts';
import type { Hub } from '../core/hub.ts';
import { liveNodes } from './list.ts';
import { reportOf, requireNode, stateOf } from './node.ts';
import type { Node } from './tables.ts';

/** The cache's own word, corrected by what the hub has learned since. */
function stateOfPin(pin: { paused: number; sequence: number }, report?: PinReport): PinStatus['state'] {
  if (report?.state === 'ready' && report.sequence >= pin.sequence) return 'ready';
  if (pin.paused === 1) return 'paused';
  if (!report) return 'pending';
  return report.state === 'ready' || report.state === 'paused' ? 'warming' : report.state;
}

async function devicesWithLiveGrants(hub: Hub, orgId: string): Promise<Map<string, number>> {
  const rows = await hub.db
    .selectFrom('grants')
    .select((row) => ['project_id', row.fn.count<number>('device').distinct().as('devices')])
    .where('org_id', '=', orgId)
    .where('expires_at', '>', hub.clock.now())
    .groupBy('project_id')
    .execute();
  return new Map(rows.map(({ project_id, devices }) => [project_id, devices]));
}

export async function pinsOf(hub: Hub, orgId: string, nodes: readonly Node[]): Promise<PinStatus[]> {
  const pins = await hub.db
    .selectFrom('pins')
    .innerJoin('projects', 'projects.id', 'pins.project_id')
    .selectAll('pins')
    .select(['projects.name as project', 'projects.sequence'])
    .where('pins.org_id', '=', orgId)
    .$if(nodes.length === 1, (query) => query.where('node_id', '=', nodes[0]!.id))
    .orderBy('position')
    .execute();
  const pinsByNode = Map.groupBy(pins, ({ node_id }) => node_id);
  const grants = await devicesWithLiveGrants(hub, orgId);

  return nodes.flatMap((node) => {
    const reports = new Map(reportOf(node)?.pins.map((report) => [report.pinId, report]));
    const online = stateOf(node, hub.clock.now()) === 'online';
    return (pinsByNode.get(node.id) ?? []).map((pin) => {
      const report = reports.get(pin.id);
      const state = stateOfPin(pin, report);
      const devices = grants.get(pin.project_id) ?? 0;
      return {
        id: pin.id,
        node: node.name,
        nodeId: node.id,
        project: pin.project,
        projectId: pin.project_id,
        path: pin.path,
        state,
        reason: (online ? report?.reason : 'The cache is not online.') ?? null,
        bytesHeld: report?.bytesHeld ?? 0,
        bytesTotal: report?.bytesTotal ?? 0,
        devicesWithLiveGrants: devices,
        readyForOutage: online && state === 'ready' && devices > 0,
        createdAt: isoTime(pin.created_at),
      };
    });
  });
}

export async function listPins(hub: Hub, actor: Actor, node?: string): Promise<PinStatus[]> {
  requireRole(actor, 'admin');
  const { orgId } = actor;
  return pinsOf(
    hub,
    orgId,
    node === undefined ? await liveNodes(hub.db, orgId) : [await requireNode(hub.db, orgId, node)],
  );
}
