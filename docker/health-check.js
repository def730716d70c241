// The image's health check: exits 0 if the cache's /livez, or the address given as an argument, answers 200.
import http from 'node:http';
import https from 'node:https';
import { formatHostPort, parsePort } from '../dist/settings/addresses.js';
import { openSettings } from '../dist/settings/locate.js';

/** Longer than a sleeping disk takes to spin up. */
const timeoutMs = 20_000;

function fail(reason) {
  console.error(reason);
  process.exit(1);
}

function livezUrl() {
  const { reader } = openSettings({});
  const port = reader.optional('SERVICE_HEALTH_PORT', parsePort);
  if (!port) fail('SERVICE_HEALTH_PORT names no port. Set it, or turn the health check off.');
  const bound = reader.orDefault('SERVICE_HEALTH_HOST', String);
  const host = ['0.0.0.0', '::'].includes(bound) ? '127.0.0.1' : bound;
  return `http://${formatHostPort({ host, port })}/livez`;
}

const url = process.argv[2] ?? livezUrl();
// A hub's certificate names its public host, not loopback, and nothing secret is sent.
const options = { agent: false, rejectUnauthorized: false, signal: AbortSignal.timeout(timeoutMs) };
(url.startsWith('https:') ? https : http)
  .get(url, options, ({ statusCode }) =>
    statusCode === 200 ? process.exit(0) : fail(`${url} answered ${statusCode}`),
  )
  .on('error', (error) => fail(`${url} did not answer: ${error.message}`));
