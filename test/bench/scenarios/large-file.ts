import { join } from 'node:path';
import type { Bench } from '../harness/bench.ts';
import { clearAway, GiB, MiB, sha256Of, writeNoise, writeNumberedFiles } from '../harness/data.ts';
import { Office } from '../harness/office.ts';
import { watchServer } from '../harness/processes.ts';
import { atLeast, rateOf } from '../harness/report.ts';
import { startKubo } from '../peers/kubo.ts';
import { startNginx } from '../peers/nginx.ts';

export default async function (bench: Bench) {
  const office = new Office(bench);
  await office.startHub();
  const cache = await office.addCache('office');
  const file = join(bench.folder('source'), 'large');
  await writeNoise(file, GiB);
  await office.publish(join(file, '..'), 'large');
  await office.read('one', ['large'], 'tls');

  await verifiedAndDropped(bench, office, cache.pid);
  await pulledToDisk(bench, office, cache.pid, file);
}

async function verifiedAndDropped(bench: Bench, office: Office, cachePid: number) {
  const root = bench.folder('www');
  const digests = bench.path('digests');
  writeNumberedFiles(join(root, 'large'), 1024, MiB, digests);
  await clearAway();
  const nginx = await startNginx(bench, root);
  const ours =
    (lane: string, ...flags: string[]) =>
    async () =>
      rateOf(GiB, await watchServer(cachePid, () => office.read('one', ['large', ...flags], lane)));

  const rows = await bench.interleave({
    'office-cache, TLS': ours('tls'),
    'office-cache, QUIC': ours('quic'),
    'office-cache, auto': ours('auto'),
    "office-cache, QUIC with the library's 4 KiB reads": ours('quic', 'narrow'),
    'nginx, hashing client': async () => rateOf(GiB, await nginx.readAndHash('large', digests, 4)),
    'nginx, wrk': async () => {
      const run = await nginx.readWithWrk('large', 1024, 8);
      return rateOf(run.blocks * MiB, run);
    },
  });
  const [tls, quic, auto, narrow, hashing, wrk] = Object.values(rows).map(({ median }) => median) as number[];
  const faster = Math.max(tls, quic);
  bench.report({
    work: '1 GiB warm, blocks verified and dropped',
    unit: 'MB/s',
    rows,
    checks: [
      atLeast('faster lane / nginx with the hashing client', faster / hashing, 1.5),
      atLeast('faster lane / nginx with wrk', faster / wrk, 1),
      atLeast('QUIC / QUIC with 4 KiB reads', quic / narrow, 1.8),
      atLeast('auto / faster lane', auto / faster, 0.9),
    ],
  });
}

async function pulledToDisk(bench: Bench, office: Office, cachePid: number, file: string) {
  const digest = await sha256Of(file);
  const kubo = await startKubo(bench, file);
  await clearAway();
  async function checked(copy: string, remove: string) {
    if ((await sha256Of(copy)) !== digest) throw new Error(`${copy} is not the file that was sent.`);
    await clearAway(remove);
  }
  const ours = (lane: string) => async () => {
    const folder = bench.path('pulled');
    const run = await watchServer(cachePid, () => office.pullWarm(folder, 'large', { lane }));
    await checked(join(folder, 'large'), folder);
    return rateOf(GiB, run);
  };

  const rows = await bench.interleave({
    'office-cache, TLS': ours('tls'),
    'office-cache, QUIC': ours('quic'),
    'office-cache, auto': ours('auto'),
    'Kubo, QUIC': async () => {
      const copy = bench.path('fetched');
      const run = await kubo.fetchTo(copy);
      await checked(copy, copy);
      return rateOf(GiB, run);
    },
  });
  const [tls, quic, auto, peer] = Object.values(rows).map(({ median }) => median) as number[];
  bench.report({
    work: '1 GiB warm, pulled to disk, as a whole command',
    unit: 'MB/s',
    rows,
    checks: [
      atLeast('QUIC / Kubo', quic / peer, 1.25),
      atLeast('faster lane / Kubo', Math.max(tls, quic) / peer, 2.5),
      atLeast('auto / faster lane', auto / Math.max(tls, quic), 0.9),
    ],
  });
}
