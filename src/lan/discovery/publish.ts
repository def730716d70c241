import { Service } from 'bonjour-service';
import type { Clock } from '../../base/clock.ts';
import type { Log } from '../../base/log.ts';
import type { Address } from '../../protocol/cache-list.ts';
import { lanProtocolVersion } from '../../protocol/frames.ts';
import { fingerprintOf, type PeerId } from '../../protocol/identity.ts';
import { mdnsAddresses, type MdnsChoice } from './interfaces.ts';
import { openMdns, serviceType, type DnsRecord } from './mdns-socket.ts';

const recheckEveryMs = 5000;

export interface MdnsStatus {
  address: string;
  /** Why the cache is not published there. */
  error?: string;
}

interface Publication extends MdnsStatus {
  withdraw(): Promise<void>;
}

export interface PublishOptions {
  peerId: PeerId;
  listen: Address;
  mdns: MdnsChoice;
  clock: Clock;
  log: Log;
}

/** Publishes the cache on each chosen address, follows changes, and tries again where it failed. */
export function publishCache(options: PublishOptions): { status(): MdnsStatus[]; stop(): Promise<void> } {
  const { listen, mdns, clock } = options;
  const stopping = new AbortController();
  const publications = new Map<string, Publication>();

  async function follow(): Promise<void> {
    while (!stopping.signal.aborted) {
      const addresses = mdnsAddresses(mdns, listen.host);
      for (const [address, publication] of publications) {
        if (addresses.includes(address)) continue;
        publications.delete(address);
        void publication.withdraw();
      }
      for (const address of addresses) {
        const last = publications.get(address);
        if (last && !last.error) continue;
        await last?.withdraw();
        publications.set(address, publishOn(address, last?.error, options));
      }
      await clock.sleep(recheckEveryMs, stopping.signal);
    }
    await Promise.all(Array.from(publications.values(), (publication) => publication.withdraw()));
  }

  const following = follow();
  return {
    status: () => Array.from(publications.values(), ({ address, error }) => ({ address, error })),
    stop() {
      stopping.abort();
      return following;
    },
  };
}

function publishOn(address: string, lastError: string | undefined, options: PublishOptions): Publication {
  const records = recordsFor(address, options);
  const onError = (error?: Error | null): void => {
    if (!error || publication.error) return;
    publication.error = error.message;
    if (error.message === lastError) return;
    options.log.warn(
      { address, err: error },
      "mDNS failed here, so readers will use the hub's list of caches",
    );
  };
  const responder = openMdns(address, onError);
  const publication: Publication = {
    address,
    async withdraw() {
      const goodbye = records.map((record) => ({ ...record, ttl: 0 }));
      if (!publication.error) await new Promise((resolve) => responder.mdns.respond(goodbye, resolve));
      responder.mdns.destroy();
    },
  };
  responder.register(records);
  responder.mdns.respond(records, onError);
  return publication;
}

/** The instance is named by the peer id, which no other honest cache has, so there is no need to probe. */
function recordsFor(address: string, { peerId, listen }: PublishOptions): DnsRecord[] {
  const host = `office-cache-${fingerprintOf(peerId).toLowerCase()}.local`;
  const config = { ...serviceType, name: peerId, host, port: listen.port, txt: { v: lanProtocolVersion } };
  const idle = (): void => {};
  const records = new Service(config, idle, idle)
    .records()
    .filter(({ type }) => !['A', 'AAAA'].includes(type));
  return [...records, { name: host, type: 'A', ttl: 120, data: address }];
}
