import { execFile, execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { connect, type AddressInfo, type Server } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../support/scratch.ts';
import { enrollment, saveSeed, seedText } from '../support/seed-file.ts';

async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** A server with a company's own certificate, and a proxy that leads to it whatever host is asked for. */
async function companyNetwork() {
  const folder = scratchFolder();
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'ca.pem')];
  const request =
    'req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=DNS:hub.invalid,IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const tls = { key: readFileSync(key), cert: readFileSync(cert) };
  const hubPort = await listen(https.createServer(tls, (_request, response) => response.end('reached')));

  const tunnels: object[] = [];
  const proxy = http.createServer().on('connect', ({ url, headers }, client) => {
    tunnels.push({ url, login: atob(headers['proxy-authorization']?.slice('Basic '.length) ?? '') });
    const hub = connect(hubPort, '127.0.0.1').on('error', () => {});
    client.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(hub).pipe(client);
  });
  return { cert, hubPort, tunnels, proxyPort: await listen(proxy) };
}

/** In a process of its own, because the settings are global. */
async function askHub(settings: Record<string, string>) {
  const script = `
    import { send } from './dist/hub-client/transport.js';
    import { loadCacheSettings } from './dist/settings/cache-settings.js';
    import { applyNetworkSettings } from './dist/settings/network.js';
    const { network, hubUrl } = loadCacheSettings({ seedFile: process.argv[1] });
    applyNetworkSettings(network);
    await send({ method: 'GET', url: new URL(hubUrl), headers: {}, body: [], idleMs: 60_000 })
      .then((reply) => reply.pipe(process.stdout), (error) => console.log(error.message));`;
  const args = ['--input-type=module', '--eval', script, saveSeed(seedText({ ...enrollment, ...settings }))];
  const cwd = new URL('../..', import.meta.url);
  return (await promisify(execFile)(process.execPath, args, { cwd, env: {} })).stdout;
}

test('the proxy and the CA in seed.env carry requests to the hub', async () => {
  const { cert, proxyPort, tunnels } = await companyNetwork();
  const settings = {
    SERVICE_HUB_URL: 'https://hub.invalid',
    HTTPS_PROXY: `ann:p%23ss@127.0.0.1:${proxyPort}`,
  };
  expect(await askHub({ ...settings, SERVICE_CA_FILE: cert })).toBe('reached');
  expect(tunnels).toEqual([{ url: 'hub.invalid:443', login: 'ann:p#ss' }]);
  expect(await askHub(settings)).toContain('self-signed certificate');
});

test('a network in NO_PROXY is reached directly, and a CA may be in DER', async () => {
  const { cert, hubPort, proxyPort, tunnels } = await companyNetwork();
  writeFileSync(cert, new X509Certificate(readFileSync(cert)).raw);
  const settings = {
    SERVICE_HUB_URL: `https://127.0.0.1:${hubPort}`,
    HTTPS_PROXY: `127.0.0.1:${proxyPort}`,
    SERVICE_CA_FILE: cert,
  };
  expect(await askHub({ ...settings, NO_PROXY: 'example.com, 127.0.0.0/30' })).toBe('reached');
  expect(tunnels).toHaveLength(0);
  expect(await askHub({ ...settings, NO_PROXY: '127.0.0.4/30' })).toBe('reached');
  expect(tunnels).toHaveLength(1);
});
