import { once } from 'node:events';
import { createServer } from 'node:http';
import { isIP } from 'node:net';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { Hono } from 'hono';
import { messageOf, systemCode } from '../base/errors.ts';
import { Refusal } from '../protocol/refusal.ts';
import { isLoopbackHost, type HostPort } from '../settings/addresses.ts';

export type HttpApp = Hono<{ Bindings: HttpBindings }>;

export interface HttpServer {
  port: number;
  stop(): Promise<void>;
}

const maxConnections = 256;
const requestWithinMs = 10_000;

/** `/livez` for anyone, `/healthz` for this machine, and nothing else. */
export function healthApp(health: () => object): HttpApp {
  const app: HttpApp = new Hono();
  app.get('/livez', (c) => c.json({ status: 'ok' }));
  app.get('/healthz', (c) => {
    // Only the socket says who is calling: any header can be forged.
    const caller = c.env.incoming.socket.remoteAddress?.replace(/^::ffff:/, '') ?? '';
    return isIP(caller) && isLoopbackHost(caller)
      ? c.json(health())
      : c.json({ error: 'loopback only' }, 403);
  });
  app.notFound((c) => c.json({ error: 'not found' }, 404));
  return app;
}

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
