import type { RemoteInfo } from 'node:dgram';
import { Bonjour } from 'bonjour-service';

export const serviceType = { type: 'office-cache', protocol: 'udp' } as const;
export const serviceDomain = '_office-cache._udp.local';

export interface DnsRecord {
  name: string;
  type: string;
  ttl: number;
  data: unknown;
}

export interface DnsResponse {
  answers: DnsRecord[];
  additionals: DnsRecord[];
}

/**
 * The responder inside a Bonjour instance. Its public face gives every interface's addresses to each network,
 * hides bind errors, and shows a browser only the first claim to a name, which may be an impostor's.
 */
interface Responder {
  /** Answers queries with these from now on. */
  register(records: DnsRecord[]): void;
  mdns: {
    on(event: 'error', listener: (error: Error) => void): void;
    on(event: 'response', listener: (response: DnsResponse, sender: RemoteInfo) => void): void;
    query(name: string, type: string, onSent: () => void): void;
    respond(records: DnsRecord[], onSent: (error?: Error | null) => void): void;
    destroy(): void;
  };
}

/** A socket that sends on the one interface that has this IPv4 address, default route or none. */
export function openMdns(ip: string, onError: (error: Error) => void): Responder {
  const bonjour = new Bonjour({ interface: ip, bind: '0.0.0.0' } as object, onError);
  const responder = (bonjour as unknown as { server: Responder }).server;
  responder.mdns.on('error', onError);
  return responder;
}
