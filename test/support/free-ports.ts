import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';

/** Distinct TCP ports that were free on loopback a moment ago, for a program that cannot take port 0. */
export async function freePorts(count: number) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}
