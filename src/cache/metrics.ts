import { Hono } from 'hono';
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { HttpApp } from './health-server.ts';
import { linkStates } from './hub-link.ts';
import type { ReaderServiceParts } from './reader-service.ts';
import type { CacheStatus, PinStatus } from './requests.ts';

type Sample = [labels: Record<string, string>, value: number];

/** A name that ends in `_total` is a counter. Null leaves the series out. */
type Metric = [
  help: string,
  read: (status: CacheStatus) => number | boolean | null | Sample[],
  labels?: string[],
];

const secondsOf = (iso: string | null): number | null => (iso === null ? null : Date.parse(iso) / 1000);

const byPin = (help: string, read: (pin: PinStatus) => number | boolean): Metric => [
  help,
  ({ warming }) => warming.pins.map((pin) => [{ project: pin.project, path: pin.path }, Number(read(pin))]),
  ['project', 'path'],
];

const metrics: Record<string, Metric> = {
  info: ['The release, as a label.', ({ version }) => [[{ version }, 1]], ['version']],
  serving: ['1 if the cache accepts grants.', ({ serving }) => serving],
  hub_link_up: [
    '1 if the latest announce was accepted.',
    ({ hub }) => hub.lastAnnounceAt !== null && !hub.code,
  ],
  hub_link_state: [
    '1 for the present state of the link to the hub.',
    ({ hub }) => linkStates.map((state) => [{ state }, Number(state === hub.state)]),
    ['state'],
  ],
  approved: ['1 if approved and 0 if awaiting approval.', ({ hub }) => hub.approved],
  last_announce_timestamp_seconds: [
    'When the hub last accepted an announce, or 0 if it has not since the start.',
    ({ hub }) => secondsOf(hub.lastAnnounceAt) ?? 0,
  ],
  clock_offset_seconds: [
    "How far this machine's clock is ahead of the hub's.",
    ({ hub }) => hub.clockOffsetMs && hub.clockOffsetMs / 1000,
  ],
  caching_paused: [
    '1 while misses pass through unstored.',
    ({ blockStore }) => blockStore.cachingPaused !== null,
  ],
  readers: ['Connected devices with an accepted grant.', ({ peerCount }) => peerCount],
  grants_denied_total: [
    'Grants that were turned away.',
    ({ grantsDenied }) => Object.entries(grantsDenied).map(([reason, count]) => [{ reason }, count]),
    ['reason'],
  ],
  hits_total: ['Blocks that readers asked for and the store had.', ({ blockStore }) => blockStore.hits],
  misses_total: ['Blocks that readers waited on the hub for.', ({ blockStore }) => blockStore.misses],
  served_bytes_total: ['Bytes of blocks sent to readers.', ({ bandwidth }) => bandwidth.bytesOut],
  hub_bytes_total: ['Bytes drawn from the hub, warming included.', ({ bandwidth }) => bandwidth.bytesIn],
  warmed_bytes_total: ['Bytes drawn from the hub for pins.', ({ warming }) => warming.bytesWarmed],
  cap_bytes: ['The cap on disk use.', ({ blockStore }) => blockStore.capBytes],
  disk_bytes: ['What the store takes on disk.', ({ blockStore }) => blockStore.diskBytes],
  free_bytes: ["Free space on the data folder's volume.", ({ blockStore }) => blockStore.freeBytes],
  blocks: ['Blocks in the store.', ({ blockStore }) => blockStore.blocks],
  pinned_bytes: ['Bytes that pins hold.', ({ blockStore }) => blockStore.pinnedBytes],
  evictions_total: ['Blocks evicted to make room.', ({ blockStore }) => blockStore.evictions],
  repairs_total: ['Damaged blocks found and dropped.', ({ blockStore }) => blockStore.repairs],
  file_repairs_total: [
    'Damaged block files found and replaced.',
    ({ blockStore }) => blockStore.filesRepaired,
  ],
  last_scrub_timestamp_seconds: [
    'When the last scrub ended.',
    ({ blockStore }) => secondsOf(blockStore.scrub.lastFinishedAt),
  ],
  pin_ready: byPin('1 if all of the pin and its listing are held.', ({ state }) => state === 'ready'),
  pin_over_cap: byPin('1 if the pin does not fit.', ({ state }) => state === 'over_cap'),
  pin_held_bytes: byPin("How much of the pin's files is held.", ({ bytesHeld }) => bytesHeld),
  pin_size_bytes: byPin("The size of the pin's files.", ({ bytesTotal }) => bytesTotal),
};

/** The cache's Prometheus metrics. Only latency is recorded as it happens: the rest is read from the status. */
export class CacheMetrics {
  readonly #live = new Registry();
  readonly observe: ReaderServiceParts['observe'];

  constructor() {
    collectDefaultMetrics({ register: this.#live, eventLoopMonitoringPrecision: 100 });
    // promtool rejects these three, whose names make gauges look like counters.
    for (const kind of ['handles', 'requests', 'resources']) {
      this.#live.removeSingleMetric(`nodejs_active_${kind}_total`);
    }
    const latency = new Histogram({
      name: 'office_cache_read_duration_seconds',
      help: 'How long a batch of blocks took to come from the store or the hub.',
      labelNames: ['source'],
      buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30],
      registers: [this.#live],
    });
    this.observe = (source, ms) => latency.observe({ source }, ms / 1000);
  }

  app(status: () => CacheStatus): HttpApp {
    const app: HttpApp = new Hono();
    return app.get('/metrics', async (c) => {
      const all = Registry.merge([registryOf(status()), this.#live]);
      return c.text(await all.metrics(), 200, { 'content-type': all.contentType });
    });
  }
}

function registryOf(status: CacheStatus): Registry {
  const registry = new Registry();
  for (const [name, [help, read, labelNames = []]] of Object.entries(metrics)) {
    const value = read(status);
    if (value === null) continue;
    const options = { name: `office_cache_${name}`, help, labelNames, registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    const samples: Sample[] = Array.isArray(value) ? value : [[{}, Number(value)]];
    for (const [labels, amount] of samples) {
      if (metric instanceof Gauge) metric.set(labels, amount);
      else metric.inc(labels, amount);
    }
  }
  return registry;
}
