import { notChecked, pass, warn, type Check } from '../check.ts';
import { isBlocked, parseIptables, parseNft, type Port } from '../firewall-rules.ts';
import { isRoot, toolOutput } from '../machine.ts';

/** Reads the rules, because a packet that a machine sends to itself does not meet those for the LAN. */
export function hostFirewall(ports: Port[]): Check {
  const named = (some: Port[]) => some.map(({ port, protocol }) => `${port}/${protocol}`);
  return {
    name: 'host firewall',
    async run(signal) {
      if (ports.length === 0) return notChecked('no fixed port needs to be open');
      if (process.platform !== 'linux') return notChecked("only Linux's rules can be read");
      if (!isRoot()) return notChecked('only root can read the rules. Run sudo office-cache-doctor');
      const read = (...command: string[]) => toolOutput(command, signal).catch(() => undefined);
      const [nft, iptables] = await Promise.all([
        read('nft', '-y', 'list', 'ruleset'),
        read('iptables', '-S'),
      ]);
      if (nft === undefined && iptables === undefined)
        return notChecked('neither nft nor iptables answers here');

      const tables = [...parseNft(nft ?? ''), parseIptables(iptables ?? '')];
      const blocked = named(ports.filter((port) => isBlocked(tables, port)));
      if (blocked.length === 0) return pass(`No rule blocks ${named(ports).join(', ')}.`);
      return warn(`The firewall's rules block ${blocked.join(', ')}.`, advice(`${nft} ${iptables}`, blocked));
    },
  };
}

function advice(rules: string, ports: string[]): string {
  if (rules.includes('ufw-')) return ports.map((port) => `sudo ufw allow ${port}`).join(' && ');
  if (rules.includes('firewalld')) {
    const additions = ports.map((port) => `--add-port=${port}`).join(' ');
    return `sudo firewall-cmd --permanent ${additions} && sudo firewall-cmd --reload`;
  }
  const [port, protocol] = ports[0]!.split('/');
  return `Allow each in the firewall's configuration, as with "${protocol} dport ${port} accept" in /etc/nftables.conf, or: sudo iptables -I INPUT -p ${protocol} --dport ${port} -j ACCEPT`;
}
