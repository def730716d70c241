import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { slowTunnel } from '../support/network.ts';
import { OfficeLab, type LabCache, type LabDesk, type Project } from '../support/office-lab.ts';

// Each reason for going past the caches, from the pull's result to the hub's list. The tests run in order.

const lab = new OfficeLab();
let cache: LabCache;
let film: Project;
let notes: Project;

beforeAll(async () => {
  await lab.open();
  film = await lab.addProject('film', 8 * 2 ** 20);
  notes = await lab.addProject('notes', 1_500_000);
});
afterAll(() => lab.disposeAsync());

async function expectBypass(pulled, reason: string, words: RegExp) {
  expect(pulled.bypass).toEqual({ reason, detail: expect.stringMatching(words) });
  const [latest] = await lab.admin('nodes', 'bypasses');
  expect(latest).toMatchObject({ ...pulled.bypass, bytesFromHub: pulled.bytesFromHub, pulls: 1 });
}

/** A starved cache on another subnet can answer too late to be timed at all. */
const untilWeighed = (pull: () => ReturnType<LabDesk['pull']>) =>
  vi.waitUntil(() => pull().then((pulled) => pulled.bypass?.reason !== 'none_reachable' && pulled), {
    timeout: 90_000,
  });

test('none approved: the only cache awaits approval', async () => {
  await lab.admin('org', 'set', 'approve-nodes', 'true');
  cache = await lab.addCache('attic', await lab.host('studio'), { state: 'awaiting_approval' });
  const desk = lab.desk(await lab.host('studio'));
  await expectBypass(await desk.pull(film), 'none_approved', /no approved cache/);
});

test('grant refused: the cache is approved, and cannot reach the hub to learn of it', async () => {
  await lab.router.firewall('forward', `ip saddr ${cache.host.ip} oifname internet reject with tcp reset`);
  await lab.admin('nodes', 'approve', 'attic');
  const desk = lab.desk(await lab.host('studio'));
  await expectBypass(await desk.pull(notes), 'grant_refused', /attic refused the grant \(not_ready\)/);

  await lab.router.firewall('forward');
  await cache.restart();
  await cache.online();
  for (const project of [film, notes])
    expect(await desk.pull(project)).toMatchObject({ bytesFromHub: 0, bypass: null });
});

test('none reachable: a laptop at home', async () => {
  const laptop = lab.desk(await lab.host('home'));
  await expectBypass(
    await laptop.pull(notes),
    'none_reachable',
    /attic did not answer at 10\.1\.0\.\d+ port 7401/,
  );
});

test('too slow: the cache is 80 ms away, over a VPN', async () => {
  const laptop = lab.desk(await lab.host('home'));
  await slowTunnel(
    [
      [lab.router, '10.8.0.1/24'],
      [laptop.host, '10.8.0.2/24'],
    ],
    80,
    lab.folder(),
  );
  await laptop.host.sh('ip route add 10.1.0.0/24 via 10.8.0.1');
  await expect.poll(() => laptop.host.canConnect(cache.host.ip, 7401)).toBe(true);
  const pulled = await laptop.pull(film);
  expect(pulled.bytesFromCache).toBe(0);
  await expectBypass(pulled, 'too_slow', /attic is \d+ ms away/);
});

test.each(['long', 'short'])(
  'too slow: the cache is close, behind a thin link, and the pull is %s',
  async (length) => {
    const project = length === 'long' ? film : notes;
    const laptop = lab.desk(await lab.host('accounts'));
    await lab.router.shape('accounts', '500kbit', `ip src ${cache.host.ip}`);
    const pulled = await untilWeighed(() => laptop.pull(project));
    expect(pulled.bytesFromHub).toBeGreaterThan(project.bytes / 2);
    await expectBypass(pulled, 'too_slow', /attic gave .*\/s where the hub gave/);
  },
);
