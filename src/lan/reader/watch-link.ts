import type { Clock } from '../../base/clock.ts';
import { knock } from './knock.ts';
import type { Link } from './link.ts';

/** Waits are counted in checks, so that a laptop's sleep or a blocked event loop counts against no cache. */
const checkEveryMs = 500;
const checksIn = (seconds: number): number => (seconds * 1000) / checkEveryMs;

/** Silence after which the cache's machine must show that it is still there. */
const doubtAfter = checksIn(2);
const knockLimitMs = 2500;
/** Silence from a machine that is there. It is longer than a disk takes to spin up. */
const silentAfter = checksIn(20);
/** Pongs but no answer, as when the cache waits for a hub that hangs. */
const fruitlessAfter = checksIn(60);
/** Fewer bytes than this between checks are only pings and pongs. */
const chatterBytes = 256;

/** Pings while the link waits for something, and closes it when the cache is dead or of no use. */
export async function watchLink(link: Link, port: number, clock: Clock, ended: AbortSignal): Promise<void> {
  let silent = 0;
  let fruitless = 0;
  while (!link.end) {
    const before = link.meter.read();
    const { answers } = link;
    await clock.sleep(checkEveryMs, ended);
    if (ended.aborted) return;
    const { bytes } = link.meter.read(before);
    silent = link.waiting && bytes === 0 ? silent + 1 : 0;
    fruitless = link.waiting && link.answers === answers && bytes < chatterBytes ? fruitless + 1 : 0;
    if (link.waiting) link.ping();
    // QUIC has keep-alives of its own, below the event loop.
    if (silent === doubtAfter && link.wire.lane === 'tls') void closeIfAbsent(link, port, ended);
    if (silent >= silentAfter) link.close({ kind: 'lost', detail: 'stopped answering' });
    if (fruitless >= fruitlessAfter) link.close({ kind: 'slow', detail: 'sent no block for a minute' });
  }
}

async function closeIfAbsent(link: Link, port: number, ended: AbortSignal): Promise<void> {
  const before = link.meter.read();
  const signal = AbortSignal.any([ended, AbortSignal.timeout(knockLimitMs)]);
  const absent = (await knock({ host: link.wire.host, port }, signal)) === undefined;
  if (absent && link.meter.read(before).bytes === 0) link.close({ kind: 'lost', detail: 'went away' });
}
