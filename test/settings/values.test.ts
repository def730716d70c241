import { expect, test } from 'vitest';
import { parseHostPort, parseHubUrl, parseMdns } from '../../src/settings/addresses.ts';
import { formatHours, parseHours, withinHours } from '../../src/settings/hours.ts';
import { cacheBytes, parseCacheSize } from '../../src/settings/sizes.ts';

test.each([
  ['500GB', 500e9],
  ['500 GB', 500e9],
  ['500g', 500e9],
  ['1.5TiB', 1.5 * 2 ** 40],
  ['1,5 TB', 1.5e12],
  ['0.125TB', 125e9],
  ['1 500 GB', 1500e9],
  ['1,500,000MB', 1500e9],
  ['64Mi', 2 ** 26],
  ['67108864', 2 ** 26],
  ['80 %', 800],
])('reads the size %s', (text, bytes) => {
  expect(cacheBytes(parseCacheSize(text), 1000)).toBe(bytes);
});

test.each([
  ['1,500GB', '1500 or 1.5'],
  ['1.500GB', '1500 or 1.5'],
  ['500', 'such as 500GB'],
  ['1.2.3GB', 'one decimal point'],
  ['500kB', 'at least 4MiB'],
  ['-5GB', 'a number and a unit'],
  ['500GG', 'a number and a unit'],
  ['0%', 'above 0%'],
  ['120%', 'up to 100%'],
  ['99999PB', 'larger than any disk'],
])('refuses the size %s', (text, fix) => {
  expect(() => parseCacheSize(text)).toThrow(fix);
});

test.each([
  ['10.0.0.2:80', '10.0.0.2', 80],
  ['[fd00::1]:0', 'fd00::1', 0],
  ['::', '::', 7401],
  ['nas.example.com', 'nas.example.com', 7401],
  [':81', '0.0.0.0', 81],
  ['82', '0.0.0.0', 82],
])('reads the address %s', (text, host, port) => {
  expect(parseHostPort(text, { host: '0.0.0.0', port: 7401 })).toEqual({ host, port });
});

test.each(['10.0.0.256:80', 'host:80800', 'host:', 'http://host:80', 'a b:80', 'host'])(
  'refuses the address %s',
  (text) => {
    expect(() => parseHostPort(text)).toThrow(/HOST:PORT|65535/);
  },
);

test('plain http needs leave everywhere but on loopback', () => {
  for (const url of [
    'http://localhost:1',
    'http://127.0.0.9',
    'http://[::1]:2',
    'https://hub.example.com/a',
  ]) {
    expect(parseHubUrl(`${url}/`, false)).toBe(url);
  }
  for (const url of ['http://hub.example.com', 'http://127.0.0.1.example.com', 'http://10.0.0.1']) {
    expect(() => parseHubUrl(url, false)).toThrow('SERVICE_ALLOW_HTTP=true');
    expect(parseHubUrl(url, true)).toBe(url);
  }
});

test('mDNS takes a switch, or interfaces', () => {
  expect(['ON', 'False', 'eth0 10.0.0.2', 'Ethernet 2, Wi-Fi'].map(parseMdns)).toEqual([
    'on',
    'off',
    ['eth0', '10.0.0.2'],
    ['Ethernet 2', 'Wi-Fi'],
  ]);
});

test.each(['20:00-06:00', '20-6', '8pm to 6 AM', '2000 – 0600'])('reads the hours %s', (text) => {
  expect(formatHours(parseHours(text))).toBe('20:00-06:00');
});

test.each(['20:00', '25:00-06:00', '20:61-06:00', '06:00-06:00', '1-5pm', '1-2-3'])(
  'refuses the hours %s',
  (text) => {
    expect(() => parseHours(text)).toThrow('such as 20:00-06:00');
  },
);

test.each([
  ['20:00-06:00', 'Asia/Kolkata', '2026-01-10T14:29:59Z', false],
  ['20:00-06:00', 'Asia/Kolkata', '2026-01-10T14:30:00Z', true],
  ['20:00-06:00', 'Asia/Kolkata', '2026-01-11T00:29:59Z', true],
  ['20:00-06:00', 'Asia/Kolkata', '2026-01-11T00:30:00Z', false],
  ['00:00-24:00', 'UTC', '2026-01-10T23:59:59Z', true],
  ['22:00-00:00', 'UTC', '2026-01-10T00:00:00Z', false],
  // On 29 March 2026, Berlin's clocks go from 02:00 to 03:00.
  ['02:00-05:00', 'Europe/Berlin', '2026-03-29T00:59:59Z', false],
  ['02:00-05:00', 'Europe/Berlin', '2026-03-29T01:00:00Z', true],
])('%s in %s holds %s: %s', (text, zone, time, within) => {
  expect(withinHours(parseHours(text), Date.parse(time), zone)).toBe(within);
});
