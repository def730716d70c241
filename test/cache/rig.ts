import { once } from 'node:events';
import { createServer, request, type IncomingMessage, type ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { pino } from 'pino';
import { expect, onTestFinished } from 'vitest';
import { findCaches } from '../../src/lan/reader/office.ts';
import { pinOnNode } from '../../src/protocol/api/caches.ts';
import type { Block } from '../../src/protocol/block.ts';
import type { Access } from '../../src/protocol/grant.ts';
import { startTestCache, type TestCache } from '../support/cache.ts';
import { addProject, putFiles } from '../support/files.ts';
import { grantFor } from '../support/fleet.ts';
import { startTestHub, type TestUser } from '../support/hub.ts';
import { seededBytes } from '../support/scratch.ts';

export const kib = 1024;
export const mib = 1024 * kib;

export interface Call {
  /** The last part of the path, such as `announce` or `download`. */
  name: string;
  body: { ids?: string[]; grant?: string };
  response: ServerResponse;
  /** Sends it on to the hub, and gives the hub's reply. */
  ask: () => Promise<IncomingMessage>;
  pass: () => Promise<void>;
}

/** The office's line: a proxy in front of the hub that records calls, and hands each to `handle`. */
export async function startLine(hubUrl: string) {
  const line = { url: '', calls: [] as Call[], handle: (call: Call): unknown => call.pass() };
  const server = createServer(
    (incoming, response) => void take(incoming, response).catch(() => response.destroy()),
  );

  async function take(incoming: IncomingMessage, response: ServerResponse) {
    const sent = await buffer(incoming);
    const ask = async () => {
      const onward = request(hubUrl + incoming.url, {
        method: incoming.method,
        headers: incoming.headers,
        agent: false,
      });
      response.on('close', () => onward.destroy());
      return (await once(onward.on('error', () => {}).end(sent), 'response'))[0];
    };
    const pass = async () => {
      const reply = await ask().catch(() => void response.destroy());
      reply?.on('error', () => response.destroy()).pipe(response.writeHead(reply.statusCode, reply.headers));
    };
    const name = incoming.url!.split('?')[0]!.split('/').at(-1)!;
    const call = { name, body: JSON.parse(sent.toString() || '{}'), response, ask, pass };
    line.calls.push(call);
    await line.handle(call);
  }

  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const named = (name: string) => line.calls.filter((call) => call.name === name);
  return Object.assign(line, {
    url: `http://127.0.0.1:${(server.address() as { port: number }).port}`,
    named,
    /** Every block asked of the hub, once for each time. */
    asked: () => named('download').flatMap(({ body }) => body.ids!),
    /** Handles the calls of one name, and passes the rest. */
    on(name: string, handle: (call: Call) => unknown) {
      line.handle = (call) => (call.name === name ? handle(call) : call.pass());
    },
    /** Ends the calls in progress, and handles the next so. */
    cut(handle: (call: Call) => unknown = ({ response }) => response.destroy()) {
      line.handle = handle;
      server.closeAllConnections();
    },
    mend: () => void (line.handle = (call) => call.pass()),
  });
}

export const refuse =
  (status: number, code: string, headers = {}) =>
  ({ response }: Call) =>
    response.writeHead(status, headers).end(JSON.stringify({ code, error: 'Refused by the test.' }));

export const seededFiles = (name: string, count: number, size: number) =>
  Object.fromEntries(
    Array.from({ length: count }, (_, index) => [`${name}-${index}`, seededBytes(name + index, size)]),
  );

export type Pass = Awaited<ReturnType<typeof passFor>>;

/** What a workstation keeps in order to use the caches. */
export async function passFor(
  hub: Parameters<typeof grantFor>[0],
  user: TestUser,
  project = 'film',
  access?: Access,
) {
  return { ...(await grantFor(hub, user, project, access)), device: user.device };
}

export async function connect({ signed, grant, caches, device }: Pass, lane: 'tls' | 'quic' = 'tls') {
  const list = { ...grant, caches };
  const office = await findCaches({
    identity: device,
    grant: signed,
    list,
    lane,
    mdns: 'off',
    hubAway: true,
  });
  onTestFinished(() => office.close());
  /** How many of the blocks came, with the right bytes. */
  async function read(blocks: Block[]) {
    let got = 0;
    const wants = blocks.map((block) => ({ ...block, maxBytes: block.bytes.length }));
    await office.fetch(wants, (want, bytes) => void (got += Number(bytes.equals(want.bytes))));
    return got;
  }
  return { office, read };
}

export async function read(pass: Pass, blocks: Block[], lane?: 'tls' | 'quic') {
  const reader = await connect(pass, lane);
  return reader.read(blocks).finally(() => reader.office.close());
}

/** The cache's verdict on a grant, as the LAN server would get it. */
export async function verdict(cache: TestCache, { signed, device }: Pass) {
  const answer = await cache.node.gate.admit(signed, device.peerId);
  return 'reason' in answer ? answer.reason : 'admitted';
}

/** A hub with the project `film` of 20 small files, and a cache at the other end of a line. */
export async function startOffice(options: Parameters<typeof startTestCache>[1] = {}) {
  const hub = await startTestHub();
  const { owner } = hub;
  const project = await addProject(owner.client);
  const { blocks } = await putFiles(owner.client, 'film', seededFiles('shot', 20, 10 * kib));
  const line = await startLine(hub.url);
  const logged: { level: number; msg: string; code?: string }[] = [];
  const log = pino({}, { write: (text) => void logged.push(JSON.parse(text)) });
  const cache = await startTestCache(hub, {
    log,
    ...options,
    env: { SERVICE_HUB_URL: line.url, ...options.env },
  });
  return {
    hub,
    owner,
    project,
    blocks,
    line,
    cache,
    logged,
    clock: hub.clock,
    pass: await passFor(hub, owner),
    pin: (name = 'film', path = '') =>
      owner.client.call(pinOnNode, { params: { node: 'office' }, body: { project: name, path } }),
    pins: () => cache.status().warming.pins,
    stored: (count: number) => expect.poll(() => cache.status().blockStore.blocks).toBe(count),
  };
}
