import { systemClock, type Clock } from '../../base/clock.ts';
import type { Log } from '../../base/log.ts';
import type { Address } from '../../protocol/cache-list.ts';
import type { Identity, PeerId } from '../../protocol/identity.ts';
import { dialableAddresses, type MdnsChoice } from '../discovery/interfaces.ts';
import { publishCache, type MdnsStatus } from '../discovery/publish.ts';
import type { Lane } from '../lanes/wire.ts';
import { sweepEveryMs } from './bounds.ts';
import { Channel } from './channel.ts';
import { listenOnBothLanes } from './listen.ts';
import { Scheduler } from './scheduler.ts';
import type { Admit } from './service.ts';
import { Session } from './session.ts';

export interface LanServerOptions {
  identity: Identity;
  /** Port 0 picks a number that is free on both lanes. */
  listen: Address;
  mdns: MdnsChoice;
  admit: Admit;
  log: Log;
  clock?: Clock;
}

/** One connection whose grant was accepted. */
export interface LanPeer {
  peerId: PeerId;
  host: string;
  lane: Lane;
  rttMs: number | undefined;
  bytesServed: number;
}

export interface LanServer {
  port: number;
  /** Where the server can be dialled now. */
  addresses(): Address[];
  /** Asks every admission again. Once this returns, no further block is queued for one that is denied. */
  rejudge(): void;
  peers(): LanPeer[];
  mdnsStatus(): MdnsStatus[];
  stop(): Promise<void>;
}

/** Serves readers on both lanes. Refuses with `port_in_use` or `config_parse_error` if it cannot listen. */
export async function startLanServer(options: LanServerOptions): Promise<LanServer> {
  const { identity, mdns, admit, log, clock = systemClock } = options;
  const sessions = new Set<Session>();
  const { wake } = new Scheduler(sessions);
  const context = { admit, wake, keeping: { bytes: 0 } };
  const stopping = new AbortController();

  const lanes = await listenOnBothLanes(identity, options.listen, (wire) => {
    if (stopping.signal.aborted) return wire.close();
    const channel = new Channel(wire, log, () => {
      sessions.delete(session);
      wake();
    });
    const session = new Session(channel, context);
    sessions.add(session);
  });
  const publisher = publishCache({ peerId: identity.peerId, listen: lanes.address, mdns, clock, log });

  async function sweepUntilStopped(): Promise<void> {
    while (!stopping.signal.aborted) {
      for (const session of sessions) session.sweep();
      wake();
      await clock.sleep(sweepEveryMs, stopping.signal);
    }
    for (const session of sessions) session.channel.close();
    await Promise.all([publisher.stop(), lanes.stop()]);
  }

  const running = sweepUntilStopped();
  return {
    port: lanes.address.port,
    addresses: () => dialableAddresses(lanes.address),
    rejudge: () => sessions.forEach((session) => session.rejudge()),
    peers: () => Array.from(sessions).flatMap(describe),
    mdnsStatus: () => publisher.status(),
    stop() {
      stopping.abort();
      return running;
    },
  };
}

function describe({ admitted, channel, rttMs }: Session): LanPeer[] {
  if (!admitted || !channel.open) return [];
  const { peerId, host, lane } = channel.wire;
  return [{ peerId, host, lane, rttMs, bytesServed: admitted.downloads.bytesServed }];
}
