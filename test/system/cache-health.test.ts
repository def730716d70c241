import { expect, test } from 'vitest';
import { startCacheProcess } from '../support/cache.ts';
import { startTestHub } from '../support/hub.ts';
import { output } from '../support/machines.ts';

const lanAddress = '10.77.9.1';

/** A cache alone in a network namespace, where it has a LAN address and no hub. */
async function startAlone(env = {}) {
  const setUp = `ip link set lo up && ip address add ${lanAddress}/32 dev lo && exec "$@"`;
  const under = ['unshare', '--net', 'sh', '-c', setUp, 'sh'];
  const { child } = await startCacheProcess(await startTestHub(), {
    under,
    ready: false,
    env: { SERVICE_LISTEN: '127.0.0.1:7401', ...env },
  });
  const inside = (...command: string[]) =>
    output(['nsenter', '--net', '--target', `${child.pid}`, ...command]);
  const listening = async () =>
    (await inside('ss', '-Hltn'))
      .split('\n')
      .map((row) => row.split(/ +/)[3])
      .sort((a, b) => a.localeCompare(b));
  return { inside, listening };
}

test('without SERVICE_HEALTH_PORT, nothing listens but the lanes', async () => {
  expect(await (await startAlone()).listening()).toEqual(['127.0.0.1:7401']);
});

test('/livez answers the LAN, and /healthz does not, whatever the headers claim', async () => {
  const { inside, listening } = await startAlone({ SERVICE_HEALTH_PORT: '7402' });
  expect(await listening()).toEqual(['0.0.0.0:7402', '127.0.0.1:7401']);
  const ask = `
    const [host, path] = process.argv.slice(1);
    const headers = { host: 'localhost', 'x-forwarded-for': '127.0.0.1', 'x-real-ip': '127.0.0.1', forwarded: 'for=127.0.0.1' };
    http.get({ host, port: 7402, path, headers }, async (reply) => console.log(reply.statusCode, (await reply.toArray()).join('')));`;
  const get = (host: string, path: string) => inside(process.execPath, '-e', ask, host, path);
  expect(await get(lanAddress, '/livez')).toBe('200 {"status":"ok"}');
  expect(await get(lanAddress, '/healthz')).toBe('403 {"error":"loopback only"}');
  expect(await get('127.0.0.1', '/healthz')).toMatch(/^200 \{"status":"ok",/);
});
