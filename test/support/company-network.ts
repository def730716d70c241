import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { connect, type AddressInfo, type Server } from 'node:net';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { scratchFolder } from './scratch.ts';

/** Listens on a free loopback port until the test ends, and gives the port. */
export async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** A server with a company's own certificate, and a proxy that leads to it whatever host is asked for. */
export async function companyNetwork(answer = 'reached') {
  const folder = scratchFolder();
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'ca.pem')];
  const request =
    'req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=DNS:hub.invalid,IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const tls = { key: readFileSync(key), cert: readFileSync(cert) };
  const hubPort = await listen(https.createServer(tls, (_request, response) => response.end(answer)));

  const tunnels: object[] = [];
  const proxy = http.createServer().on('connect', ({ url, headers }, client) => {
    tunnels.push({ url, login: atob(headers['proxy-authorization']?.slice('Basic '.length) ?? '') });
    const hub = connect(hubPort, '127.0.0.1').on('error', () => {});
    client.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(hub).pipe(client);
  });
  return { cert, hubPort, tunnels, proxyPort: await listen(proxy) };
}
