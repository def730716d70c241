import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { OfficeLab, type LabCache, type LabDesk, type Project } from '../support/office-lab.ts';

// One office with two caches, through a working day. Each test goes on from the one before.

const MiB = 2 ** 20;
const lab = new OfficeLab();
let caches: Record<'attic' | 'basement', LabCache>;
let ana: LabDesk;
let ben: LabDesk;
let film: Project;
let plans: Project;

beforeAll(async () => {
  await lab.open();
  film = await lab.addProject('film', 32 * MiB);
  plans = await lab.addProject('plans', 8 * MiB);
  caches = {
    attic: await lab.addCache('attic', await lab.host('studio')),
    basement: await lab.addCache('basement', await lab.host('studio')),
  };
  [ana, ben] = [lab.desk(await lab.host('studio')), lab.desk(await lab.host('accounts'))];
});
afterAll(() => lab.disposeAsync());

/** What a pull gives, with the bytes that each cache and the hub put on the wire meanwhile. */
async function watched(desk: LabDesk, project: Project) {
  const hosts = { attic: caches.attic.host, basement: caches.basement.host, line: lab.hub };
  const before = Object.entries(hosts).map(([name, host]) => ({ name, host, bytes: host.bytesSent() }));
  const result = await desk.pull(project);
  const shares = before.map(({ name, host, bytes }) => [name, (host.bytesSent() - bytes) / project.bytes]);
  return { ...result, ...Object.fromEntries(shares) };
}

test('blocks are spread over both caches, and each crosses the line once for readers on two subnets', async () => {
  const [first, second] = [await watched(ana, film), await watched(lab.desk(ana.host), film)];
  expect([first.bytesFromHub, second.bytesFromHub]).toEqual([0, 0]);
  expect(first.line).toBeGreaterThan(1);
  expect(first.line).toBeLessThan(1.1);
  expect(second.line).toBeLessThan(0.02);

  const drawn = await Promise.all(
    Object.values(caches).map(async (cache) => (await cache.status()).bandwidth.bytesIn),
  );
  expect(Math.min(...drawn)).toBeGreaterThan(film.bytes / 10);
  expect((drawn[0]! + drawn[1]!) / film.bytes).toBeCloseTo(1, 1);

  // From another subnet a starved cache looks like a distant one, and the hub is sampled.
  await expect.poll(async () => (await watched(ben, film)).line, { timeout: 90_000 }).toBeLessThan(0.02);
});

test("a pin's new commit arrives before anyone asks, and readers go to its holder", async () => {
  await lab.admin('nodes', 'pin', 'basement', '--project', 'plans');
  await plans.write('second draft');
  await expect
    .poll(async () => (await caches.basement.status()).warming.pins)
    .toMatchObject([{ state: 'ready', sequence: 2 }]);
  expect((await caches.basement.cli('hydrate', 'status')).pins).toMatchObject([
    { project: 'plans', state: 'ready' },
  ]);

  const pulled = await watched(ana, plans);
  expect(pulled.basement).toBeGreaterThan(1);
  expect(pulled.attic + pulled.line).toBeLessThan(0.03);
  await expect
    .poll(() => lab.admin('nodes', 'pins'), { interval: 1000, timeout: 60_000 })
    .toMatchObject([{ node: 'basement', readyForOutage: true }]);
});

test('with the line down and the cache restarted, a pinned project is pulled into an empty folder', async () => {
  await lab.router.firewall('forward', 'oifname internet drop');
  onTestFinished(async () => {
    await lab.router.firewall('forward');
    await caches.basement.online();
  });
  await caches.basement.restart();
  expect(await ana.pull(plans)).toMatchObject({ offline: true, sequence: 2, bytesFromHub: 0 });
});

test('a cache that is killed in the middle of a pull fails nothing, and the other takes over', async () => {
  const { host, process } = caches.attic;
  await host.shape('eth0', '2mbit');
  const before = host.bytesSent();
  const pulling = ana.pull(film);
  await expect.poll(() => host.bytesSent() - before).toBeGreaterThan(100_000);
  await process.stop('SIGKILL');
  expect(await pulling).toMatchObject({ bytesFromHub: 0, bypass: null });
});

test('the last cache loses its cable in the middle of a pull, and the hub takes over', async () => {
  const { host } = caches.basement;
  await host.shape('eth0', '2mbit');
  const before = host.bytesSent();
  const pulling = ana.pull(film, { SERVICE_LANE: 'tls' });
  await expect.poll(() => host.bytesSent() - before).toBeGreaterThan(100_000);
  await host.sh('ip link set eth0 down');
  expect(await pulling).toMatchObject({
    bypass: { reason: 'none_reachable', detail: expect.stringContaining('went away') },
  });
});
