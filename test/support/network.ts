import { readFileSync } from 'node:fs';
import { startProcess, until } from '../bench/harness/processes.ts';
import { attempt, output } from './machines.ts';

/** The kernel ends such a process with the one that started it, so that a crashed run leaves nothing behind. */
const tethered = ['setpriv', '--pdeathsig', 'KILL'];

/** A network namespace with no name, which lasts as long as its processes. At first it has only loopback. */
export class Host {
  readonly pid: number;
  readonly #owner: AsyncDisposableStack;

  static async create(owner: AsyncDisposableStack) {
    const hold = 'ip link set lo up; echo up; exec sleep 3600';
    const holder = startProcess([...tethered, 'unshare', '--net', 'sh', '-ec', hold]);
    owner.defer(() => holder.stop('SIGKILL'));
    await until('a network namespace, which only root can make', () => holder.output.stdout, 30_000);
    return new Host(holder.pid, owner);
  }

  private constructor(pid: number, owner: AsyncDisposableStack) {
    this.pid = pid;
    this.#owner = owner;
  }

  /** The start of a command line that runs here. */
  get under() {
    return [...tethered, 'nsenter', `--net=/proc/${this.pid}/ns/net`];
  }

  sh(script: string) {
    return output([...this.under, 'sh', '-ec', script]);
  }

  start(command: string[], env?: NodeJS.ProcessEnv) {
    const process = startProcess([...this.under, ...command], { env });
    this.#owner.defer(() => process.stop('SIGKILL'));
    return process;
  }

  /** Replaces the firewall with these nftables rules on one hook. */
  async firewall(hook: 'input' | 'forward', ...rules: string[]) {
    const chain = `chain rules { type filter hook ${hook} priority 0; ${rules.map((rule) => `${rule}; `).join('')}}`;
    await this.sh(`nft 'add table inet lab; delete table inet lab; table inet lab { ${chain}; }'`);
  }

  /** How many packets the firewall's `counter` rules have matched. */
  async counted() {
    const counters = (await this.sh('nft list table inet lab')).matchAll(/counter packets (\d+)/g);
    return Array.from(counters).reduce((total, [, packets]) => total + Number(packets), 0);
  }

  bytesSent(device = 'eth0') {
    const row = readFileSync(`/proc/${this.pid}/net/dev`, 'utf8').split(new RegExp(`\\b${device}:`))[1]!;
    return Number(row.trim().split(/\s+/)[8]);
  }

  /** Limits what leaves by a device to a rate such as `50mbit`: all of it, or what a u32 filter matches. */
  shape(device: string, rate: string, match = 'u32 0 0') {
    return this.sh(`
      tc qdisc delete dev ${device} root 2>/dev/null || true
      tc qdisc add dev ${device} root handle 1: htb
      tc class add dev ${device} parent 1: classid 1:1 htb rate ${rate} quantum 60000
      tc qdisc add dev ${device} parent 1:1 bfifo limit 256kb
      tc filter add dev ${device} parent 1: protocol ip u32 match ${match} flowid 1:1`);
  }

  /** How much has gone through the limit that `shape` set. */
  async bytesShaped(device: string) {
    return Number(/Sent (\d+) bytes/.exec(await this.sh(`tc -s class show dev ${device}`))![1]);
  }

  async canConnect(ip: string, port: number) {
    return (
      (await attempt([...this.under, 'timeout', '2', 'bash', '-c', `: </dev/tcp/${ip}/${port}`])).exitCode ===
      0
    );
  }

  /** Gives this host a device that leads nowhere, as Docker's bridge or a VPN's tunnel does. */
  addDeadEnd(device: string, address: string) {
    return this.sh(`
      ip link add ${device} up type veth peer name ${device}-end
      ip link set ${device}-end up
      ip address add ${address} dev ${device}`);
  }
}

/** Joins two hosts by a device `tun0` on each, with a round trip of `rttMs`. `folder` takes the control sockets. */
export async function slowTunnel(ends: [Host, string][], rttMs: number, folder: string) {
  // Both programs end at the end of their input.
  await output(['mkfifo', `${folder}/input`]);
  const withOpenInput = ['sh', '-c', 'exec "$@" 0<>"$0"', `${folder}/input`];
  const sockets = ends.map((_end, index) => `${folder}/switch${index}`);
  for (const [index, [host, address]] of ends.entries()) {
    host.start([...withOpenInput, 'vde_switch', '--sock', sockets[index]!, '--tap', 'tun0']);
    await until('a tunnel', () => host.sh(`test -S ${sockets[index]}/ctl; ip link show tun0`), 30_000);
    await host.sh(`ip address add ${address} dev tun0; ip link set tun0 up`);
  }
  ends[0]![0].start([
    ...withOpenInput,
    'wirefilter',
    '--vde-plug',
    sockets.join(':'),
    '--delay',
    String(rttMs / 2),
  ]);
}
