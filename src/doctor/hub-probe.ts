import { isIP } from 'node:net';
import { systemClock, type Clock } from '../base/clock.ts';
import { HubClient } from '../hub-client/hub-client.ts';
import type { ReplyOf } from '../protocol/api/endpoint.ts';
import { getHealth } from '../protocol/api/health.ts';
import { isRefusal, Refusal } from '../protocol/refusal.ts';
import { proxyFor, type NetworkSettings } from '../settings/network.ts';
import { shared, type Probe } from './check.ts';
import { toolOutput } from './machine.ts';

const fastFailureMs = 3000;
const retryPauseMs = 250;

export interface HubHealth extends ReplyOf<typeof getHealth> {
  rttMs: number;
  /** How far this machine's clock is ahead of the hub's, at the least. */
  clockOffsetMs: number;
}

/** What one run of the checks learns about the way to the hub. */
export class HubProbe {
  readonly url: URL;
  readonly client: HubClient;
  readonly network: NetworkSettings;
  readonly proxy: URL | undefined;
  /** The name that this machine has to resolve: the proxy's, where one carries the traffic. */
  readonly firstHost: string;
  readonly addresses: Probe<string[]>;
  readonly health: Probe<HubHealth>;

  constructor(hubUrl: string, network: NetworkSettings, clock: Clock = systemClock) {
    this.url = new URL(hubUrl);
    this.client = new HubClient({ url: hubUrl });
    this.network = network;
    this.proxy = proxyFor(network, this.url);
    this.firstHost = (this.proxy ?? this.url).hostname.replace(/^\[|\]$/g, '');
    this.addresses = shared((signal) => resolve(this.firstHost, signal));
    this.health = shared((signal) =>
      this.ask(signal, async (options) => {
        const sentAt = clock.now();
        const health = await this.client.call(getHealth, options);
        const [hubTime, answeredAt] = [Date.parse(health.time), clock.now()];
        const clockOffsetMs = hubTime < sentAt ? sentAt - hubTime : Math.min(0, answeredAt - hubTime);
        return { ...health, rttMs: answeredAt - sentAt, clockOffsetMs };
      }),
    );
  }

  /** Makes a call, and once more after a fast connection error or 5xx. Any other refusal is final. */
  async ask<T>(
    signal: AbortSignal,
    call: (options: { signal: AbortSignal; attempts: 1 }) => Promise<T>,
  ): Promise<T> {
    await this.addresses(signal);
    const startedAt = performance.now();
    try {
      return await call({ signal, attempts: 1 });
    } catch (error) {
      if (!isTransient(error) || performance.now() - startedAt > fastFailureMs) throw error;
      await systemClock.sleep(retryPauseMs, signal);
      return call({ signal, attempts: 1 });
    }
  }
}

function isTransient(error: unknown): boolean {
  if (!isRefusal(error)) return false;
  return error.status === undefined ? error.code === 'hub_unreachable' : error.status >= 500;
}

const lookupScript = `require('node:dns').lookup(process.argv[1], { all: true }, (error, found) =>
  console.log(JSON.stringify(error ? error.code : found.map(({ address }) => address))))`;

/** In a process of its own, because a lookup cannot be called off, and a pending one would keep this process alive. */
async function resolve(host: string, signal: AbortSignal): Promise<string[]> {
  if (isIP(host)) return [host];
  const printed = await toolOutput([process.execPath, '--eval', lookupScript, '--', host], signal);
  const found = JSON.parse(printed) as string[] | string;
  if (Array.isArray(found)) return found;
  throw new Refusal('hub_unreachable', `The name ${host} did not resolve (${found}).`);
}
