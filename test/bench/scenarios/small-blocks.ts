import { join } from 'node:path';
import type { Bench } from '../harness/bench.ts';
import { clearAway, writeNumberedFiles } from '../harness/data.ts';
import { Office } from '../harness/office.ts';
import { watchServer } from '../harness/processes.ts';
import { atLeast, rateOf } from '../harness/report.ts';
import { startNginx } from '../peers/nginx.ts';

const count = 20_000;
const blockBytes = 4096;

const blocksASecond = (run: Parameters<typeof rateOf>[1] & { blocks: number }) =>
  rateOf(run.blocks * blockBytes, run, run.blocks);

export default async function (bench: Bench) {
  const office = new Office(bench);
  await office.startHub();
  const cache = await office.addCache('office');
  const root = bench.folder('www');
  const digests = bench.path('digests');
  writeNumberedFiles(join(root, 'small'), count, blockBytes, digests);
  await office.publish(join(root, 'small'), 'small');
  const nginx = await startNginx(bench, root);
  await nginx.readWithWrk('small', count, 32);
  await office.read('one', ['small'], 'tls');
  await clearAway();

  const ours = (lane: string) => async () =>
    blocksASecond(await watchServer(cache.pid, () => office.read('one', ['small'], lane)));
  const rows = await bench.interleave({
    'office-cache, TLS': ours('tls'),
    'office-cache, QUIC': ours('quic'),
    'nginx, hashing client': async () => blocksASecond(await nginx.readAndHash('small', digests, 16)),
    'nginx, wrk': async () => blocksASecond(await nginx.readWithWrk('small', count, 32)),
  });
  const [tls, quic, hashing, wrk] = Object.values(rows).map(({ median }) => median) as number[];
  bench.report({
    work: '20,000 blocks of 4 KiB, warm',
    unit: 'blocks/s',
    rows,
    checks: Object.entries({ TLS: tls, QUIC: quic }).flatMap(([lane, rate]) => [
      atLeast(`${lane} / nginx with the hashing client`, rate / hashing, 5),
      atLeast(`${lane} / nginx with wrk`, rate / wrk, 1),
    ]),
  });
}
