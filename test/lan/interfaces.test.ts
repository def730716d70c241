import { expect, test } from 'vitest';
import {
  dialableAddresses,
  localAddresses,
  mdnsAddresses,
  onLinkTest,
} from '../../src/lan/discovery/interfaces.ts';

const device = (cidrs: string[], more = {}) =>
  cidrs.map((cidr) => ({
    address: cidr.split('/')[0],
    cidr,
    internal: false,
    mac: '02:00:00:00:00:01',
    ...more,
  }));

const local = localAddresses({
  lo: device(['127.0.0.1/8'], { internal: true }),
  docker0: device(['172.17.0.1/16']),
  office: device(['10.8.0.2/24'], { mac: '00:00:00:00:00:00' }),
  eth0: device(['fe80::1/64', 'fd00::1/64', '10.1.0.5/24', '10.50.0.1/24']),
  'eth0:1': device(['10.51.0.1/24']),
  eth1: device(['10.2.0.5/24']),
} as never);
const hosts = (host: string, addresses = local) =>
  dialableAddresses({ host, port: 1 }, addresses).map((each) => each.host);

test('each LAN is announced before any second address, and those before bridges and VPNs', () => {
  expect(hosts('0.0.0.0')).toEqual([
    '10.1.0.5',
    '10.2.0.5',
    '10.50.0.1',
    '10.51.0.1',
    '172.17.0.1',
    '10.8.0.2',
  ]);
  expect(hosts('::').filter((host) => host.includes(':'))).toEqual(['fd00::1']);
  expect(hosts('10.2.0.5')).toEqual(['10.2.0.5']);
  expect(
    hosts(
      '0.0.0.0',
      local.filter(({ kind }) => kind === 'loopback'),
    ),
  ).toEqual(['127.0.0.1']);
});

test.each([
  ['on', '0.0.0.0', ['10.1.0.5', '10.2.0.5', '172.17.0.1']],
  ['on', '10.50.0.1', ['10.50.0.1']],
  [['office', '10.50.0.1'], '0.0.0.0', ['10.50.0.1', '10.8.0.2']],
  ['off', '0.0.0.0', []],
] as const)('mDNS %j, listening on %s, speaks from %j', (choice, host, expected) => {
  expect(mdnsAddresses(choice, host, local)).toEqual(expected);
});

test("a VPN's subnet is not this machine's own", () => {
  expect(['10.2.0.77', 'fd00::9', '10.8.0.1', '10.3.0.1'].map(onLinkTest(local))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});
