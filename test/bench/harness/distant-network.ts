import { execFileSync } from 'node:child_process';
import { existsSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import type { Bench } from './bench.ts';
import { until } from './processes.ts';

/**
 * A second network namespace behind a line with a rate and a round trip. It gives the far end's address, and the
 * words that run a command there. The delay is wirefilter's, since not every kernel has netem.
 */
export async function distantNetwork(
  bench: Bench,
  { megabits, roundTripMs }: { megabits: number; roundTripMs: number },
) {
  const { pid } = bench.start(['unshare', '--net', 'sleep', '3600']);
  await until(
    'the namespace',
    () => readlinkSync(`/proc/${pid}/ns/net`) !== readlinkSync('/proc/self/ns/net'),
  );
  const there = ['nsenter', `--net=/proc/${pid}/ns/net`];
  const run = ([program, ...args]: string[]) => execFileSync(program!, args, { encoding: 'utf8' });

  // Both programs end with their standard input, so each gets a pipe that it holds open itself.
  const startHeldOpen = (...command: string[]) =>
    bench.start(['sh', '-c', 'mkfifo "$0" && exec "$@" <>"$0"', bench.path('input'), ...command]);
  const socket = bench.path('switch');
  startHeldOpen('vde_switch', '--hub', '--tap', 'near', '--sock', socket);
  await until('the switch', () => existsSync(join(socket, 'ctl')));
  startHeldOpen('wirefilter', '-v', `${socket}:tap://far`, '-d', String(roundTripMs / 2));
  await until('the filter', () => run(['ip', 'link']).includes('far:'));
  run(['ip', 'link', 'set', 'far', 'netns', String(pid)]);

  const host = '10.77.2.2';
  for (const [where, device, address] of [
    [[], 'near', '10.77.2.1'],
    [there, 'far', host],
  ] as const) {
    for (const command of [
      `ip address add ${address}/24 dev ${device}`,
      `ip link set ${device} up txqueuelen 10000`,
      `tc qdisc add dev ${device} root tbf rate ${megabits}mbit burst 64kb latency ${roundTripMs}ms`,
    ]) {
      run([...where, ...command.split(' ')]);
    }
  }
  run([...there, 'ip', 'link', 'set', 'lo', 'up']);
  return { host, there };
}
