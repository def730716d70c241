import { systemClock, type Clock } from '../../base/clock.ts';
import { systemCode } from '../../base/errors.ts';
import { ProtocolFault } from '../../protocol/frames.ts';
import type { Address } from '../../protocol/cache-list.ts';
import type { Identity, PeerId } from '../../protocol/identity.ts';
import type { Signed } from '../../protocol/signed.ts';
import type { Lane, Wire } from '../lanes/wire.ts';
import { Arena } from './arena.ts';
import { Link } from './link.ts';
import { watchLink } from './watch-link.ts';

type Dial = (identity: Identity, address: Address, signal: AbortSignal) => Promise<Wire>;

/** Each lane is loaded when it is first dialled. QUIC fails to load on a platform that has no build of it. */
async function loadLane(lane: Lane): Promise<Dial> {
  if (lane === 'quic') return (await import('../lanes/quic-dial.ts')).dialQuic;
  return (await import('../lanes/tls.ts')).dialTls;
}

/** Makes one reader's connections, and closes them all at the end. */
export class Dialler {
  readonly arena = new Arena();
  readonly #identity: Identity;
  readonly #grant: Signed;
  /** Times the search, and the checks on a cache that has gone quiet. */
  readonly clock: Clock;
  readonly #closing = new AbortController();
  readonly #links = new Set<Link>();

  constructor(identity: Identity, grant: Signed, clock = systemClock) {
    this.#identity = identity;
    this.#grant = grant;
    this.clock = clock;
  }

  /** A signal that aborts when the reader closes, or when one of `others` does. */
  until(...others: AbortSignal[]): AbortSignal {
    return AbortSignal.any([this.#closing.signal, ...others]);
  }

  /** A wire to the holder of `peerId` and nobody else. It has been told nothing yet. */
  async dial(
    lane: Lane,
    peerId: PeerId,
    address: Address,
    signal: AbortSignal,
  ): Promise<Wire | 'stranger' | undefined> {
    try {
      const dial = await loadLane(lane);
      const until = this.until(signal);
      until.throwIfAborted();
      const wire = await dial(this.#identity, address, until);
      if (wire.peerId === peerId && !until.aborted) return wire;
      wire.close();
      if (wire.peerId !== peerId) return 'stranger';
    } catch (error) {
      if (systemCode(error)?.startsWith('ERR_SSL_') || error instanceof ProtocolFault) return 'stranger';
      // Most addresses of a cache are expected not to work from here.
    }
    return undefined;
  }

  /** Shows the grant on a wire from `dial`. The link has its `end` set if that failed. */
  async greet(wire: Wire, port: number, signal: AbortSignal): Promise<Link> {
    const link = new Link(wire, this.#grant, this.arena);
    const giveUp = (): void => link.close({ kind: 'slow', detail: 'did not answer the grant in time' });
    const until = this.until(signal);
    this.#links.add(link);
    until.addEventListener('abort', giveUp);
    if (until.aborted) giveUp();
    await link.greeted;
    until.removeEventListener('abort', giveUp);
    void watchLink(link, port, this.clock, this.until()).then(() => this.#links.delete(link));
    return link;
  }

  close(): void {
    this.#closing.abort();
    for (const link of this.#links) link.close();
  }
}
