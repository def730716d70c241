import { once } from 'node:events';
import { createServer } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import type { Hono } from 'hono';
import { messageOf, systemCode } from '../base/errors.ts';
import { Refusal } from '../protocol/refusal.ts';
import type { HostPort } from '../settings/addresses.ts';

export type HttpApp = Hono<{ Bindings: HttpBindings }>;

export interface HttpServer {
  port: number;
  stop(): Promise<void>;
}

const maxConnections = 256;
const requestWithinMs = 10_000;

/** `setting` is named in the refusal if the address cannot be had. */
export async function serveHttp(
  app: HttpApp,
  { host, port }: HostPort,
  setting: string,
): Promise<HttpServer> {
  const server = createServer(
    { requestTimeout: requestWithinMs, connectionsCheckingInterval: requestWithinMs },
    (request, response) => void listener(request, response),
  );
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  server.maxConnections = maxConnections;
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    throw systemCode(cause) === 'EADDRINUSE'
      ? new Refusal('port_in_use', `Another program holds port ${port}. Stop it, or change ${setting}.`)
      : new Refusal(
          systemCode(cause) === 'EACCES' ? 'config_parse_error' : 'failed',
          `Cannot listen on ${host}:${port} (${messageOf(cause)}). Change ${setting}.`,
        );
  }
  server.on('error', () => {}); // A failed accept costs one caller its answer.
  return {
    port: (server.address() as { port: number }).port,
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}
