import type { Address } from '../../protocol/cache-list.ts';
import { mdnsAddresses, type MdnsChoice } from './interfaces.ts';
import { openMdns, serviceDomain } from './mdns-socket.ts';

/** Multicast is not retransmitted, least of all on Wi-Fi. */
const askEveryMs = 150;

/** Reports each claim that a cache is at an address, until `signal` aborts. Anyone can make such a claim. */
export function browseCaches(
  choice: MdnsChoice,
  onHint: (peerId: string, address: Address) => void,
  signal: AbortSignal,
): void {
  if (signal.aborted) return;
  for (const ip of mdnsAddresses(choice)) {
    const { mdns } = openMdns(ip, () => {});
    mdns.on('response', ({ answers, additionals }, sender) => {
      for (const { type, name, ttl, data } of [...answers, ...additionals]) {
        if (type !== 'SRV' || ttl === 0 || !name.endsWith(`.${serviceDomain}`)) continue;
        const { port } = data as { port: number };
        if (port > 0) onHint(name.slice(0, name.indexOf('.')), { host: sender.address, port });
      }
    });
    const ask = (): void => mdns.query(serviceDomain, 'PTR', () => {});
    const asking = setInterval(ask, askEveryMs);
    ask();
    signal.addEventListener('abort', () => {
      clearInterval(asking);
      mdns.destroy();
    });
  }
}
