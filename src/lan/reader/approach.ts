import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { systemClock } from '../../base/clock.ts';
import type { Address, ListedCache } from '../../protocol/cache-list.ts';
import { handshakeLimitMs, type Lane, type LaneChoice } from '../lanes/wire.ts';
import type { Dialler } from './dialler.ts';
import { knock } from './knock.ts';
import type { Link } from './link.ts';

/** How long the second lane waits for the first. */
const headStartMs = 250;
/** No office's own network is slower than this, and few links between offices are faster. */
const maxNearRttMs = 20;
/** One knock can be slowed by this process's own work, so the best of several counts. */
const maxKnocks = 4;
/** The listed addresses and then some hints. Anyone on the LAN can send hints. */
const maxAddresses = 64;

export interface ApproachOptions {
  dialler: Dialler;
  /** In order of preference. */
  lanes: Lane[];
  isOnLink: (ip: string) => boolean;
  /** Whether a cache in another office will do. */
  acceptFar: boolean;
}

export function lanesFor(choice: LaneChoice, first: Lane = 'quic'): Lane[] {
  return choice === 'auto' ? [first, first === 'quic' ? 'tls' : 'quic'] : [choice];
}

/** The race to one cache, over all its addresses and both lanes. The first to prove the cache's key is greeted. */
export class Approach {
  readonly cache: ListedCache;
  readonly #options: ApproachOptions;
  readonly #onChange: () => void;
  readonly #racing = new AbortController();
  readonly #tried = new Set<string>();
  readonly #cancelling = new AbortController();
  #won = false;
  /** Something near has answered at one of the addresses, so the cache is worth a longer wait. */
  alive = false;
  onLink = false;
  rttMs = Infinity;
  /** Set once the cache has answered the grant. The link has its `end` set if the answer was no. */
  result: { link: Link; address: Address } | undefined;

  constructor(cache: ListedCache, options: ApproachOptions, onChange: () => void) {
    this.cache = cache;
    this.#options = options;
    this.#onChange = onChange;
    setTimeout(() => this.cancel(), handshakeLimitMs).unref();
    for (const address of cache.addresses) this.try(address);
  }

  /** It answers, but only from too far away. */
  get far(): boolean {
    return !this.alive && this.rttMs < Infinity;
  }

  try(address: Address): void {
    const key = `${address.host} ${address.port}`;
    if (this.#won || this.#tried.has(key) || this.#tried.size >= maxAddresses) return;
    this.#tried.add(key);
    if (isIP(address.host)) return this.#race(address);
    lookup(address.host, { all: true }).then(
      (found) => found.forEach(({ address: host }) => this.try({ host, port: address.port })),
      () => {},
    );
  }

  cancel(): void {
    this.#racing.abort();
    this.#cancelling.abort();
  }

  #race(address: Address): void {
    const signal = this.#options.dialler.until(this.#racing.signal);
    if (signal.aborted) return;
    const near = this.#isNear(address, signal);
    this.#options.lanes.forEach(
      (lane, place) => void this.#enter(lane, place * headStartMs, address, near, signal),
    );
  }

  async #isNear(address: Address, signal: AbortSignal): Promise<boolean> {
    const onLink = this.#options.isOnLink(address.host);
    for (let knocks = 0; knocks < maxKnocks; knocks += 1) {
      const rttMs = await knock(address, signal);
      if (rttMs === undefined) return false;
      this.rttMs = Math.min(this.rttMs, rttMs);
      if (!onLink && rttMs > maxNearRttMs && !this.#options.acceptFar) continue;
      this.#noteAlive(onLink);
      return true;
    }
    return false;
  }

  async #enter(
    lane: Lane,
    delayMs: number,
    address: Address,
    near: Promise<boolean>,
    signal: AbortSignal,
  ): Promise<void> {
    const { dialler, isOnLink, acceptFar } = this.#options;
    await systemClock.sleep(delayMs, signal);
    const wire = await dialler.dial(lane, this.cache.peerId, address, signal);
    if (!wire) return;
    const onLink = isOnLink(address.host);
    const rttMs = wire.rttMs?.() ?? Infinity;
    this.rttMs = Math.min(this.rttMs, rttMs);
    const usable = onLink || acceptFar || rttMs <= maxNearRttMs || (await near);
    if (!usable || this.#won) return wire.close();
    this.#won = true;
    this.#racing.abort();
    this.onLink = false;
    this.#noteAlive(onLink);
    this.result = { link: await dialler.greet(wire, address.port, this.#cancelling.signal), address };
    this.#onChange();
  }

  #noteAlive(onLink: boolean): void {
    this.alive = true;
    this.onLink ||= onLink;
    this.#onChange();
  }
}
