import { z } from 'zod';
import { secondMs } from '../../../base/clock.ts';
import { formatBytes, formatShare } from '../../../base/format.ts';
import { sum } from '../../../base/lists.ts';
import type { NodeSummary } from '../../../protocol/api/caches.ts';
import {
  ButtonLink,
  Button,
  Card,
  Empty,
  Field,
  Filters,
  Live,
  Paging,
  Stat,
  Stats,
  Table,
  Time,
  type Column,
} from '../../dashboard/components/index.ts';
import type { Markup } from '../../dashboard/render.ts';
import { pathTo, type View } from '../../dashboard/view.ts';
import { Approval, DiskMeter, HealthBadge, StateBadge } from './parts.tsx';

const rowsPerPage = 100;
const rowsBeforeSearch = 15;
const maxApprovalsShown = 3;

export const listQuerySchema = z.object({
  search: z.string().max(200).optional(),
  from: z.coerce.number().int().min(0).default(0),
});

const columns: Column<NodeSummary>[] = [
  {
    label: 'Cache',
    cell: (node) => (
      <>
        <a href={pathTo`/app/caches/${node.id}`}>{node.name}</a>
        <small>{[node.site, node.version && `v${node.version}`].filter(Boolean).join(' · ')}</small>
      </>
    ),
  },
  { label: 'State', cell: (node) => <StateBadge node={node} /> },
  { label: 'Last announce', cell: (node) => <Time at={node.lastAnnounceAt} /> },
  { label: 'Served this week', kind: 'number', cell: (node) => formatBytes(node.bytesServedThisWeek) },
  { label: 'Hit rate', kind: 'number', cell: (node) => formatShare(node.hitRate) },
  { label: 'Disk', cell: (node) => <DiskMeter node={node} /> },
  { label: 'Doctor', cell: (node) => <HealthBadge node={node} /> },
];

function urgencyOf(node: NodeSummary): number {
  if (node.state !== 'online') return node.state === 'awaiting_approval' ? 3 : 2;
  return node.findings.length > 0 || node.cachingPaused !== null ? 1 : 0;
}

function Totals({ nodes }: { nodes: NodeSummary[] }): Markup {
  const online = nodes.filter(({ state }) => state === 'online').length;
  const served = sum(nodes.map((node) => node.bytesServedThisWeek));
  const fromHub = sum(nodes.map((node) => node.bytesFromHubThisWeek));
  return (
    <Stats>
      <Stat label="Online" value={`${online} of ${nodes.length}`} hint="Announcing now" />
      <Stat label="Served this week" value={formatBytes(served)} hint="Since Monday" />
      <Stat label="Drawn from the hub" value={formatBytes(fromHub)} hint="Misses and warming" />
      <Stat label="Net traffic saved" value={formatBytes(served - fromHub)} hint="Served, less drawn" />
    </Stats>
  );
}

const enrollButton = (
  <ButtonLink to="/app/caches/new" tone="primary" icon="plus">
    Enroll a cache
  </ButtonLink>
);

function Fleet({ nodes, search, from }: { nodes: NodeSummary[] } & z.output<typeof listQuerySchema>): Markup {
  const needle = search?.trim().toLowerCase() ?? '';
  const found = nodes.filter(({ name, site }) => `${name}\n${site}`.toLowerCase().includes(needle));
  // Trouble comes first only where it could otherwise be pages away. A short list keeps still.
  if (found.length > rowsPerPage) found.sort((a, b) => urgencyOf(b) - urgencyOf(a));
  const awaiting = nodes.filter(({ state }) => state === 'awaiting_approval').slice(0, maxApprovalsShown);
  return (
    <>
      <Totals nodes={nodes} />
      {awaiting.map((node) => (
        <Approval node={node} />
      ))}
      <Card>
        {(nodes.length > rowsBeforeSearch || search) && (
          <Filters action="/app/caches">
            <Field name="search" label="Name or site" type="search" value={search} />
            <Button>Search</Button>
          </Filters>
        )}
        <Table
          rows={found.slice(from, from + rowsPerPage)}
          columns={columns}
          empty={<p class="muted">No cache matches. Search for a part of its name or its site.</p>}
        />
      </Card>
      <Paging param="from" next={from + rowsPerPage < found.length ? from + rowsPerPage : null} />
    </>
  );
}

export function listPage(nodes: NodeSummary[], query: z.output<typeof listQuerySchema>): View {
  return {
    title: 'Office caches',
    lead: "A file crosses an office's internet line once. Everyone after that gets it from the cache.",
    actions: nodes.length > 0 && enrollButton,
    body: (
      <Live id="caches" everyMs={5 * secondMs}>
        {nodes.length > 0 ? (
          <Fleet nodes={nodes} {...query} />
        ) : (
          <Card>
            <Empty icon="cache" title="No caches yet">
              <p>
                Any Linux machine or NAS in the office with spare disk will do. Workstations find it by
                themselves.
              </p>
              {enrollButton}
            </Empty>
          </Card>
        )}
      </Live>
    ),
  };
}
