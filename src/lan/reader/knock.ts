import { once } from 'node:events';
import { connect } from 'node:net';
import type { Address } from '../../protocol/cache-list.ts';

/**
 * The time that a bare TCP connection takes, or `undefined` if none is made. The peer's kernel answers this however
 * busy the cache is, which tells a slow cache from an absent one and a near one from a far one.
 */
export async function knock(address: Address, signal: AbortSignal): Promise<number | undefined> {
  const startedAt = performance.now();
  const socket = connect(address);
  try {
    await once(socket, 'connect', { signal });
    return performance.now() - startedAt;
  } catch {
    return undefined;
  } finally {
    socket.on('error', () => {}).destroy();
  }
}
