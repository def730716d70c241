import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Host } from '../support/network.ts';
import { OfficeLab, type LabCache, type LabDesk, type Project } from '../support/office-lab.ts';

const lab = new OfficeLab();
let notes: Project;
beforeAll(async () => {
  await lab.open();
  notes = await lab.addProject('notes', 100_000);
});
afterAll(() => lab.disposeAsync());

const fromCache = { bytesFromHub: 0, bypass: null };
const unreachable = { bytesFromCache: 0, bypass: { reason: 'none_reachable' } };
const listOnly = { SERVICE_MDNS: 'off' };

/** A reader waits only briefly for mDNS or another subnet, and a starved cache can be late, so this pulls again. */
const findsInTime = (desk: LabDesk) =>
  expect.poll(() => desk.pull(notes), { timeout: 60_000 }).toMatchObject(fromCache);

/** What avahi-browse sees from `host`, through an Avahi and a D-Bus that share nothing with this machine's. */
async function avahiOn(host: Host) {
  const script = `
    mount -t tmpfs none /run; mkdir /run/dbus
    dbus-daemon --system --nopidfile --nosyslog
    avahi-daemon --no-drop-root --no-chroot --no-rlimits --file /dev/null &
    for try in $(seq 300); do avahi-browse --resolve --terminate --parsable _office-cache._udp || sleep 0.1; done`;
  const apart = ['unshare', '--mount', '--pid', '--fork', '--mount-proc', '--kill-child'];
  const avahi = host.start([...apart, 'sh', '-ec', script]);
  await expect.poll(() => avahi.output.stdout || avahi.output.stderr).toMatch(/^=.*\n/m);
  await avahi.stop('SIGKILL');
  const [, , , name, type, , , address, port, text] = /^=.*/m.exec(avahi.output.stdout)![0].split(';');
  return { name, type, address, port, text };
}

describe('a cache on two LANs, with a Docker bridge, a VPN, 40 more addresses, no IPv6 and no default route', () => {
  let cache: LabCache<Host>;
  let addresses: Record<'studio' | 'accounts', string>;
  let desks: Record<'studio' | 'accounts', LabDesk>;

  beforeAll(async () => {
    const host = await Host.create(lab);
    await host.sh('echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6');
    await host.addDeadEnd('docker0', '172.17.0.1/16');
    await host.addDeadEnd('tun0', '10.8.0.2/24');
    const studio = await lab.plug(host, 'eth0', 'studio');
    await host.sh('for n in $(seq 40); do ip address add 10.50.$n.1/24 dev eth0; done');
    addresses = { studio, accounts: await lab.plug(host, 'eth1', 'accounts') };
    await host.sh('ip route add 192.0.2.0/24 via 10.1.0.1');
    // Each desk can reach the cache only on its own LAN.
    await lab.router.firewall(
      'forward',
      'iifname studio oifname accounts drop',
      'iifname accounts oifname studio drop',
    );
    cache = await lab.addCache('tangle', host);
    desks = { studio: lab.desk(await lab.host('studio')), accounts: lab.desk(await lab.host('accounts')) };
    await desks.accounts.host.addDeadEnd('docker0', '172.17.0.1/16');
    await desks.accounts.host.sh('ip route add 192.0.2.0/24 via 10.2.0.1; ip route delete default');
  });
  afterAll(async () => {
    await cache.process.stop();
    await lab.router.firewall('forward');
  });

  test.each(['studio', 'accounts'] as const)("is found from %s by the hub's list", async (lan) => {
    expect(await desks[lan].pull(notes, listOnly)).toMatchObject(fromCache);
  });

  test.each(['studio', 'accounts'] as const)(
    'is seen by avahi-browse on %s, at its address there',
    async (lan) => {
      expect(await avahiOn(desks[lan].host)).toEqual({
        name: (await cache.status()).peerId,
        type: '_office-cache._udp',
        address: addresses[lan],
        port: '7401',
        text: '"v=1"',
      });
    },
  );

  test("is found on each LAN by mDNS alone, when the hub's list is of no use", async () => {
    await cache.restart({ SERVICE_ADVERTISE: '10.99.0.1' });
    await cache.online();
    for (const desk of Object.values(desks)) {
      expect(await desk.pull(notes, listOnly)).toMatchObject(unreachable);
      await findsInTime(desk);
    }
  });
});

describe('a cache on one LAN', () => {
  let cache: LabCache;
  let near: LabDesk;
  let far: LabDesk;

  beforeAll(async () => {
    cache = await lab.addCache('attic', await lab.host('studio', '10.1.0.200'));
    [near, far] = [lab.desk(await lab.host('studio')), lab.desk(await lab.host('accounts'))];
  });
  afterAll(() => cache.process.stop());

  test('is found from another VLAN, and with multicast blocked', async () => {
    await findsInTime(far);
    await cache.host.firewall('input', 'ip daddr 224.0.0.0/4 drop');
    onTestFinished(() => cache.host.firewall('input'));
    expect(await near.pull(notes)).toMatchObject(fromCache);
  });

  test("is found again after a change of address, by mDNS and by the hub's list, with no restart", async () => {
    await cache.host.sh(`
      ip address flush dev eth0
      ip address add 10.1.0.201/24 dev eth0
      ip route add default via 10.1.0.1`);
    await expect.poll(async () => (await cache.status()).mdns).toEqual([{ address: '10.1.0.201' }]);
    expect(await avahiOn(near.host)).toMatchObject({ address: '10.1.0.201' });
    await findsInTime(near);
    await expect.poll(() => far.pull(notes), { timeout: 90_000, interval: 3000 }).toMatchObject(fromCache);
  });

  test('serves with port 5353 taken at both ends, says so, and publishes once the port is free', async () => {
    await cache.process.stop();
    const hold = `require('dgram').createSocket('udp4').bind(5353, () => console.log('held'))`;
    const holders = [cache.host, near.host].map((host) => host.start([process.execPath, '-e', hold]));
    await expect.poll(() => holders.map(({ output }) => output.stdout)).toEqual(['held\n', 'held\n']);
    await cache.restart();
    await cache.online();
    expect((await cache.status()).mdns).toMatchObject([{ error: expect.stringContaining('EADDRINUSE') }]);
    expect(await near.pull(notes)).toMatchObject(fromCache);

    for (const holder of holders) await holder.stop();
    await expect.poll(async () => (await cache.status()).mdns[0]?.error).toBeUndefined();
    expect(await avahiOn(near.host)).toMatchObject({ port: '7401' });
  });
});

test('a cache behind NAT is found on both lanes once SERVICE_ADVERTISE names the outer address', async () => {
  const [outer, inner] = [await lab.host('studio'), await Host.create(lab)];
  await outer.sh(`
    ip link add docker0 up type veth peer name eth0 netns ${inner.pid}
    ip address add 172.17.0.1/16 dev docker0
    echo 1 > /proc/sys/net/ipv4/ip_forward
    nft 'table ip nat {
      chain in { type nat hook prerouting priority -100; iifname eth0 meta l4proto { tcp, udp } th dport 17401 dnat to 172.17.0.2:7401; }
      chain out { type nat hook postrouting priority 100; oifname eth0 masquerade; }
    }'`);
  await inner.sh(
    'ip address add 172.17.0.2/16 dev eth0; ip link set eth0 up; ip route add default via 172.17.0.1',
  );
  const cache = await lab.addCache('boxed', inner);
  const desk = lab.desk(await lab.host('studio'));
  expect(await desk.pull(notes)).toMatchObject(unreachable);

  await cache.restart({ SERVICE_ADVERTISE: `${outer.ip}:17401` });
  await cache.online();
  for (const lane of ['quic', 'tls']) {
    expect(await desk.pull(notes, { SERVICE_LANE: lane })).toMatchObject({ ...fromCache, lane });
  }
});
