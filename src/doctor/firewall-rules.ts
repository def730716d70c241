// Reads a firewall's rules far enough to tell whether a new packet from the LAN gets to a port. Conditions that it
// cannot judge, such as a source address, are taken in the packet's favour.

export interface Port {
  protocol: 'udp' | 'tcp';
  port: number;
}

interface Rule {
  protocols: string[] | undefined;
  ports: [first: number, last: number][] | undefined;
  /** For loopback, replies or IPv6 alone. */
  irrelevant: boolean;
  hasOtherConditions: boolean;
  verdict: 'accept' | 'drop' | 'return' | undefined;
  jumpsTo: string | undefined;
}

interface Chain {
  filtersInput: boolean;
  dropsByDefault: boolean;
  rules: Rule[];
}

/** One table's chains, by name. */
export type Table = Map<string, Chain>;

const maxJumps = 16;

/** Reads `nft list ruleset`. It leaves out the tables of iptables, whose matches nft cannot always show. */
export function parseNft(text: string): Table[] {
  const tables = text.matchAll(/^table (?:inet|ip) (\S+) \{.*\n([^]*?)^\}/gm);
  return Array.from(tables, ([, , body]) => {
    const chains = body!.matchAll(/^\tchain (\S+) \{.*\n([^]*?)^\t\}/gm);
    return new Map(Array.from(chains, ([, name, lines]) => [name!, nftChain(lines!)]));
  }).filter((table) => ![...table.keys()].includes('INPUT'));
}

function nftChain(text: string): Chain {
  const lines = text.split('\n').map((line) => line.trim());
  return {
    filtersInput: /type filter hook input/.test(text),
    dropsByDefault: /policy drop/.test(text),
    rules: lines.filter((line) => line && !line.startsWith('type ')).map(nftRule),
  };
}

function nftRule(line: string): Rule {
  const rule = line.replace(/ ?(comment|log prefix) "[^"]*"|counter packets \d+ bytes \d+ ?/g, '').trim();
  const [, action, target] = /\b(accept|drop|reject|return|jump|goto)\b ?([\w.-]+)?/.exec(rule) ?? [];
  const ports = /dport (\{[^}]*\}|[\d-]+)/.exec(rule)?.[1];
  return {
    protocols:
      rule.match(/\b(tcp|udp|icmp|icmpv6|igmp|ipv6-icmp)\b(?! (reset|port-|host-|net-|admin-))/g) ??
      undefined,
    ports: ports === undefined ? undefined : portRanges(ports),
    irrelevant: /iif(name)? "lo"|\bip6 |nfproto ipv6|\bct (status|state (?![^a-z]*[a-z, ]*\bnew\b))/.test(
      rule,
    ),
    hasOtherConditions: /addr|iif|mark|limit|flags|sport|!=|@/.test(rule),
    verdict: verdictOf(action),
    jumpsTo: action === 'jump' || action === 'goto' ? target : undefined,
  };
}

/** Reads `iptables -S`. */
export function parseIptables(text: string): Table {
  const table: Table = new Map();
  for (const [, flag, name, rest] of text.matchAll(/^-([PNA]) (\S+)(.*)$/gm)) {
    if (flag === 'A')
      table.get(name!)?.rules.push(iptablesRule(rest!.replace(/--comment ("[^"]*"|\S+)/, '')));
    else table.set(name!, { filtersInput: name === 'INPUT', dropsByDefault: rest === ' DROP', rules: [] });
  }
  return table;
}

function iptablesRule(rule: string): Rule {
  const target = / -[jg] (\S+)/.exec(rule)?.[1];
  const protocol = / -p (\S+)/.exec(rule)?.[1];
  const ports = /--dports? (\S+)/.exec(rule)?.[1];
  return {
    protocols: protocol === undefined ? undefined : [protocol],
    ports: ports === undefined ? undefined : portRanges(ports),
    irrelevant: /(?<!!) -i lo\b|--(ct)?state (?!\S*NEW)|--dst-type (BROAD|MULTI)CAST/.test(rule),
    hasOtherConditions: / (!|-[sdi]|--sports?|--tcp-flags|-m (?!tcp|udp|multiport|comment)\S+) /.test(rule),
    verdict: verdictOf(target?.toLowerCase()),
    jumpsTo: target,
  };
}

function verdictOf(action: string | undefined): Rule['verdict'] {
  if (action === 'reject') return 'drop';
  return action === 'accept' || action === 'drop' || action === 'return' ? action : undefined;
}

function portRanges(list: string): [number, number][] {
  return Array.from(list.matchAll(/(\d+)(?:[-:](\d+))?/g), ([, first, last]) => [
    Number(first),
    Number(last ?? first),
  ]);
}

/** A packet must pass every input chain of every table. */
export function isBlocked(tables: readonly Table[], packet: Port): boolean {
  return tables.some((table) =>
    [...table.values()]
      .filter((chain) => chain.filtersInput)
      .some((chain) => (fateIn(table, chain, packet, 0) ?? (chain.dropsByDefault && 'drop')) === 'drop'),
  );
}

function fateIn(table: Table, chain: Chain, packet: Port, jumps: number): 'accept' | 'drop' | undefined {
  for (const rule of chain.rules) {
    if (rule.irrelevant || rule.protocols?.includes(packet.protocol) === false) continue;
    if (rule.ports?.some(([first, last]) => first <= packet.port && packet.port <= last) === false) continue;
    if (rule.verdict === 'accept') return 'accept';
    if (rule.verdict === 'return') return undefined;
    const next = jumps < maxJumps && rule.jumpsTo ? table.get(rule.jumpsTo) : undefined;
    const fate = next ? fateIn(table, next, packet, jumps + 1) : rule.verdict;
    if (fate === 'accept' || (fate === 'drop' && !rule.hasOtherConditions)) return fate;
  }
  return undefined;
}
