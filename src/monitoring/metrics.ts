import { Hono } from 'hono';
import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { HttpApp } from './http-server.ts';

export type Sample = [labels: Record<string, string>, value: number];

/** How to read one metric from a snapshot. A name that ends in `_total` is a counter. Null leaves the series out. */
export type Metric<Snapshot> = [
  help: string,
  read: (snapshot: Snapshot) => number | boolean | null | Sample[],
  labels?: string[],
];

export const secondsOf = (iso: string | null): number | null =>
  iso === null ? null : Date.parse(iso) / 1000;

/** Node's own metrics. Whatever is recorded as it happens goes here too. */
export function processRegistry(): Registry {
  const register = new Registry();
  collectDefaultMetrics({ register, eventLoopMonitoringPrecision: 100 });
  // promtool rejects these three, whose names make gauges look like counters.
  for (const kind of ['handles', 'requests', 'resources'])
    register.removeSingleMetric(`nodejs_active_${kind}_total`);
  return register;
}

/** Serves `/metrics` from a fresh snapshot, so that a series goes when its subject does. */
export function metricsApp<Snapshot>(
  metrics: Record<string, Metric<Snapshot>>,
  snapshot: () => Snapshot | Promise<Snapshot>,
  live: Registry,
): HttpApp {
  const app: HttpApp = new Hono();
  return app.get('/metrics', async (c) => {
    const all = Registry.merge([registryOf(metrics, await snapshot()), live]);
    return c.text(await all.metrics(), 200, { 'content-type': all.contentType });
  });
}

function registryOf<Snapshot>(metrics: Record<string, Metric<Snapshot>>, snapshot: Snapshot): Registry {
  const registry = new Registry();
  for (const [name, [help, read, labelNames = []]] of Object.entries(metrics)) {
    const value = read(snapshot);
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
