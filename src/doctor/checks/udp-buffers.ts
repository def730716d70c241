import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { access, constants, readFile, writeFile } from 'node:fs/promises';
import { formatBytes, formatCount } from '../../base/format.ts';
import { sum } from '../../base/lists.ts';
import { notChecked, pass, warn, type Check, type Repair } from '../check.ts';
import { inContainer } from '../machine.ts';

/** What QUIC's dialling sockets ask for. Its listening socket asks for nothing, and gets the system's default. */
const wantedBytes = 4 * 1024 * 1024;

/** As in systemd/60-office-cache.conf. */
export const udpSysctls = {
  'net.core.rmem_max': 16_777_216,
  'net.core.wmem_max': 16_777_216,
  'net.core.rmem_default': 4_194_304,
  'net.core.wmem_default': 1_048_576,
};
const sysctlFile = '/etc/sysctl.d/60-office-cache.conf';

/** A running cache gives the port that it listens on. */
export function udpBuffers(port?: number): Check {
  return {
    name: 'udp buffers',
    async run() {
      if (process.platform !== 'linux') return notChecked('only Linux sets them low');
      const { defaultBytes, limitBytes } = await receiveBuffers();
      const drops = port === undefined ? 0 : await dropsAt(port);
      const isOverrun = drops > 0 && defaultBytes < wantedBytes;
      if (!isOverrun && limitBytes >= wantedBytes)
        return pass(`A socket may have ${formatBytes(wantedBytes)}.`);
      const settings = Object.entries(udpSysctls).map((pair) => pair.join('='));
      return warn(
        isOverrun
          ? `Port ${port} has dropped ${formatCount(drops, 'packet')} from its buffer of ${formatBytes(defaultBytes)}.`
          : `A socket may have only ${formatBytes(limitBytes)}, so QUIC drops packets on a fast LAN.`,
        `${inContainer() ? 'On the host, run' : 'Run'} this, and restart any cache: printf '%s\\n' ${settings.join(' ')} | sudo tee ${sysctlFile} && sudo sysctl --system`,
        (await mayRaiseLimits()) ? raiseLimits : undefined,
      );
    },
  };
}

/** Asked of a socket, because a container may not see the host's sysctls. */
async function receiveBuffers(): Promise<{ defaultBytes: number; limitBytes: number }> {
  await using socket = createSocket('udp4');
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  const defaultBytes = socket.getRecvBufferSize();
  socket.setRecvBufferSize(wantedBytes);
  return { defaultBytes, limitBytes: socket.getRecvBufferSize() / 2 }; // Linux doubles what it grants.
}

async function dropsAt(port: number): Promise<number> {
  const tables = await Promise.all(
    ['udp', 'udp6'].map((name) => readFile(`/proc/net/${name}`, 'utf8').catch(() => '')),
  );
  const sockets = tables.flatMap((table) => table.split('\n')).map((line) => line.trim().split(/\s+/));
  const local = `:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  return sum(sockets.filter((fields) => fields[1]?.endsWith(local)).map((fields) => Number(fields.at(-1))));
}

/** That takes root, on the host. */
function mayRaiseLimits(): Promise<boolean> {
  const writable = ['/proc/sys/net/core/rmem_max', '/etc/sysctl.d'].map((path) =>
    access(path, constants.W_OK),
  );
  return Promise.all(writable).then(
    () => true,
    () => false,
  );
}

const raiseLimits: Repair = {
  action: `Raise the UDP buffer limits, now and in ${sysctlFile}`,
  async apply() {
    const lines = [];
    for (const [name, wanted] of Object.entries(udpSysctls)) {
      const path = `/proc/sys/${name.replaceAll('.', '/')}`;
      const bytes = Math.max(wanted, Number(await readFile(path, 'utf8')));
      await writeFile(path, String(bytes));
      lines.push(`${name} = ${bytes}\n`);
    }
    await writeFile(sysctlFile, lines.join(''), { mode: 0o644 });
  },
};
