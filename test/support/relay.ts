import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

/** A line to a server on loopback, which counts what it carries and can be cut. `url` is the server's, through it. */
export async function startRelay(serverUrl: string) {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (near) => {
    if (relay.isCut) return void near.resetAndDestroy();
    const far = connect({ host: '127.0.0.1', port: Number(new URL(serverUrl).port), noDelay: true });
    near.on('data', (chunk) => (relay.bytesUp += chunk.length)).pipe(far);
    far.on('data', (chunk) => (relay.bytesDown += chunk.length)).pipe(near);
    for (const [one, other] of [
      [near, far],
      [far, near],
    ] as const) {
      sockets.add(one.on('error', () => other.destroy()).on('close', () => sockets.delete(one)));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const through = Object.assign(new URL(serverUrl), { port: (server.address() as AddressInfo).port });
  const relay = {
    url: through.href.replace(/\/$/, ''),
    bytesUp: 0,
    bytesDown: 0,
    isCut: false,
    cut() {
      relay.isCut = true;
      for (const socket of sockets) socket.destroy();
    },
    mend() {
      relay.isCut = false;
    },
    close() {
      relay.cut();
      server.close();
    },
  };
  return relay;
}
