import { isIP, isIPv4, isIPv6 } from 'node:net';
import { badValue, splitList } from './values.ts';

/** An IPv6 `host` has no brackets. */
export interface HostPort {
  host: string;
  port: number;
}

/** `on` is every real interface. A list holds interface names or addresses. */
export type MdnsSetting = 'on' | 'off' | string[];

/** 0 asks the system for any free port. */
export function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) {
    throw badValue('A port is a whole number up to 65535, such as 8080.');
  }
  return Number(text);
}

/** `HOST:PORT` or `[IPV6]:PORT`. Either part may be left out if `defaults` has it. */
export function parseHostPort(text: string, defaults: Partial<HostPort> = {}): HostPort {
  const parts = splitHostPort(text);
  const host = parts?.host || defaults.host;
  const port = parts?.port === undefined ? defaults.port : parsePort(parts.port);
  if (!parts || host === undefined || port === undefined || !isHost(host)) {
    throw badValue('Write HOST:PORT, such as 192.168.1.20:7401, or [::]:7401 for IPv6.');
  }
  return { host, port };
}

export function formatHostPort({ host, port }: HostPort): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

function splitHostPort(text: string): { host?: string; port?: string } | undefined {
  if (/^\d+$/.test(text)) return { port: text };
  if (isIPv6(text)) return { host: text };
  const match = /^(?:\[([^\]]+)\]|([^:]*))(?::([^:/]+))?$/.exec(text);
  return match ? { host: match[1] ?? match[2], port: match[3] } : undefined;
}

function isHost(text: string): boolean {
  if (isIP(text)) return true;
  const looksNumeric = /^[\d.]+$/.test(text);
  return !looksNumeric && text.length <= 253 && /^[a-z\d-]+(\.[a-z\d-]+)*\.?$/i.test(text);
}

export function isLoopbackHost(host: string): boolean {
  return isIPv4(host) ? host.startsWith('127.') : ['localhost', '::1', '[::1]'].includes(host.toLowerCase());
}

export function parseMdns(text: string): MdnsSetting {
  if (/^(on|true|yes|1|enabled?)$/i.test(text)) return 'on';
  if (/^(off|false|no|0|disabled?)$/i.test(text)) return 'off';
  // Windows has interface names such as "Ethernet 2", so a space alone does not separate those.
  const names = text
    .split(/[,;]/)
    .flatMap((item) => (/^[A-Z]/.test(item.trim()) ? item.trim() : splitList(item)));
  if (names.length === 0 || names.some((name) => /^[\d./]+$/.test(name) && !isIP(name))) {
    throw badValue('Write on, off, or interface names or addresses, such as eth0,192.168.1.20.');
  }
  return names;
}

/** An http or https address, which may have a path. The result has no trailing slash. */
export function parseUrl(text: string): string {
  const url = /^https?:\/\/[^\s/]\S*$/i.test(text) ? URL.parse(text) : null;
  if (!url) throw badValue('Write the whole address, such as https://hub.example.com.');
  if (url.username || url.password || url.search || url.hash) {
    throw badValue('Write the address with no user name, password, ? or # part.');
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
}

/** A hub's address. Plain http would show credentials to the network, so beyond loopback it must be allowed. */
export function parseHubUrl(text: string, allowHttp: boolean): string {
  const url = parseUrl(text);
  const { protocol, hostname } = new URL(url);
  if (protocol === 'http:' && !allowHttp && !isLoopbackHost(hostname)) {
    throw badValue(
      'Plain http:// would send credentials unencrypted. Use https://, or set SERVICE_ALLOW_HTTP=true on a network that you trust.',
    );
  }
  return url;
}
