import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import type { Address, ListedCache } from '../../protocol/cache-list.ts';
import { handshakeLimitMs, type Lane, type LaneChoice } from '../lanes/wire.ts';
import type { Dialler } from './dialler.ts';
import { knock } from './knock.ts';
import type { Link } from './link.ts';

/** How long the second lane waits for the first. */
const headStartMs = 250;
/** No office's own network is slower than this, and few links between offices are faster. */
const maxNearRttMs = 20;
/** One knock can be slowed on its way, so the best of several counts. */
const slowKnocksToBeFar = 3;
/** Those slowed by this process's own work prove nothing. After this many, the cache's speed is left to tell. */
const maxKnocks = 12;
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

/** What is known of one of the addresses. */
interface Contact {
  address: Address;
  onLink: boolean;
  rttMs: number;
  /** Something has answered there, from close enough. */
  near: boolean;
  /** Something has answered there, while this process was too busy to time it. */
  untimed: boolean;
  racing: AbortController;
}

/** The race to one cache, over all its addresses and both lanes. The first to prove the cache's key is greeted. */
export class Approach {
  readonly cache: ListedCache;
  readonly #options: ApproachOptions;
  readonly #onChange: () => void;
  readonly #tried = new Set<string>();
  readonly #cancelling = new AbortController();
  /** Less those where somebody else turned out to be. After the race, only the winner. */
  #contacts: Contact[] = [];
  #won = false;
  /** An address that another machine or program has. */
  takenAddress: Address | undefined;
  /** Set once the cache has answered the grant. The link has its `end` set if the answer was no. */
  result: { link: Link; address: Address } | undefined;

  constructor(cache: ListedCache, options: ApproachOptions, onChange: () => void) {
    this.cache = cache;
    this.#options = options;
    this.#onChange = onChange;
    const { clock } = options.dialler;
    void clock.sleep(handshakeLimitMs, this.#until()).then(() => this.cancel());
  }

  /** Something near has answered at one of the addresses, so the cache is worth a longer wait. */
  get alive(): boolean {
    return this.#contacts.some(({ near, untimed }) => near || untimed);
  }

  get onLink(): boolean {
    return this.#contacts.some(({ near, onLink }) => near && onLink);
  }

  get rttMs(): number {
    return Math.min(...this.#contacts.map(({ rttMs }) => rttMs));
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
    this.#cancelling.abort();
  }

  #until(...others: AbortSignal[]): AbortSignal {
    return this.#options.dialler.until(this.#cancelling.signal, ...others);
  }

  #race(address: Address): void {
    const onLink = this.#options.isOnLink(address.host);
    const contact = {
      address,
      onLink,
      rttMs: Infinity,
      near: false,
      untimed: false,
      racing: new AbortController(),
    };
    const signal = this.#until(contact.racing.signal);
    if (signal.aborted) return;
    this.#contacts.push(contact);
    const knocked = this.#knockUntilNear(contact, signal);
    this.#options.lanes.forEach(
      (lane, place) => void this.#enter(lane, place * headStartMs, contact, knocked, signal),
    );
  }

  async #knockUntilNear(contact: Contact, signal: AbortSignal): Promise<void> {
    for (let knocks = 1, slow = 0; slow < slowKnocksToBeFar && !contact.near; knocks += 1) {
      const answer = await knock(contact.address, signal);
      if (!answer) return;
      contact.untimed = answer.idleMs <= maxNearRttMs;
      if (!contact.untimed) slow += 1;
      contact.near ||= knocks >= maxKnocks && contact.untimed;
      this.#noteAnswer(contact, answer.ms);
    }
  }

  async #enter(
    lane: Lane,
    delayMs: number,
    contact: Contact,
    knocked: Promise<void>,
    signal: AbortSignal,
  ): Promise<void> {
    const { dialler } = this.#options;
    const { address } = contact;
    await dialler.clock.sleep(delayMs, signal);
    if (lane === 'tls') await knocked;
    if (lane === 'tls' && !contact.near) return;
    const wire = await dialler.dial(lane, this.cache.peerId, address, signal);
    if (wire === 'stranger') return this.#dismiss(contact);
    if (!wire) return;
    this.#noteAnswer(contact, wire.rttMs?.() ?? Infinity);
    if (!contact.near) await knocked;
    if (!contact.near || this.#won) return wire.close();
    this.#won = true;
    for (const { racing } of this.#contacts) racing.abort();
    this.#contacts = [contact];
    this.result = { link: await dialler.greet(wire, address.port, this.#cancelling.signal), address };
    this.#onChange();
  }

  #noteAnswer(contact: Contact, rttMs: number): void {
    contact.rttMs = Math.min(contact.rttMs, rttMs);
    contact.near ||= contact.onLink || this.#options.acceptFar || contact.rttMs <= maxNearRttMs;
    this.#onChange();
  }

  /** Private addresses repeat: the cache's may be another office's too, or a printer's at home. */
  #dismiss(contact: Contact): void {
    contact.racing.abort();
    this.#contacts = this.#contacts.filter((other) => other !== contact);
    this.takenAddress ??= contact.address;
    this.#onChange();
  }
}
