// The store at scale, alone: `node test/bench/store-scale.ts [BLOCKS...]` after a build. Linux only.
// For each count it fills a folder with 1 KiB blocks, drops its page cache, and measures in a new process.
import { execFileSync } from 'node:child_process';
import { createSecretKey } from 'node:crypto';
import { globSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { systemClock } from '../../dist/base/clock.js';
import { silentLog } from '../../dist/base/log.js';
import { blockIdOf } from '../../dist/protocol/block.js';
import { openBlockStore, openDataFolder } from '../../dist/store/index.js';

const blockBytes = 1024;
const blocksPerPut = 1000;
const key = createSecretKey(Buffer.alloc(32, 1));
const projectOf = (number: number) => `project-${Math.floor(number / blocksPerPut) % 4}`;
const round = (value: number) => Math.round(value * 10) / 10;

function numbered(first: number, count: number) {
  return Array.from({ length: count }, (_, index) => {
    const bytes = Buffer.allocUnsafe(blockBytes).fill(0);
    bytes.writeUInt32BE(first + index);
    return { id: blockIdOf(bytes), bytes };
  });
}

async function open(path: string, blocks: number) {
  const folder = await openDataFolder(path);
  const size = { bytes: blocks * blockBytes * 1.6 };
  const store = await openBlockStore({ folder, size, keyOf: () => key, clock: systemClock, log: silentLog });
  return { store, close: () => store.close().then(() => folder.close()) };
}

async function fill(path: string, blocks: number) {
  const { store, close } = await open(path, blocks);
  for (let first = 0; first < blocks; first += blocksPerPut) {
    const result = await store.put(projectOf(first), numbered(first, blocksPerPut));
    if (result !== 'stored') throw new Error(`A put was refused: ${result}`);
  }
  await close();
}

/** How long the work held the event loop, which is how long `/livez` would have waited. */
async function loopDelayOf(work: () => Promise<unknown>) {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  const startedAt = performance.now();
  delays.enable();
  await work();
  delays.disable();
  return {
    tookMs: round(performance.now() - startedAt),
    p99Ms: round(delays.percentile(99) / 1e6),
    maxMs: round(delays.max / 1e6),
  };
}

async function measure(path: string, blocks: number) {
  const { store, close } = await open(path, blocks);
  const read = (first: number, count: number) =>
    store.read(
      projectOf(first),
      numbered(first, count).map(({ id }) => id),
    );
  if (!(await read(0, 1))[0]) throw new Error('The oldest block was a miss.');
  const firstHitMs = round(performance.now());
  gc!();
  const heapMB = round(process.memoryUsage().heapUsed / 1e6);
  const privateMB = round(
    Number(/RssAnon:\s+(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))![1]) / 1000,
  );
  const { blocks: held, diskBytes } = store.stats();
  const coldReads = await loopDelayOf(async () => {
    for (let first = 0; first < blocks; first += 10 * blocksPerPut) await read(first, 64);
  });
  const scrub = await loopDelayOf(() => store.verify());
  const purge = await loopDelayOf(() => store.purge(projectOf(0)).then(() => store.settled()));
  const eviction = await loopDelayOf(() => store.resize({ bytes: diskBytes * 0.6 }));
  await close();
  return {
    blocks: held,
    diskMB: round(diskBytes / 1e6),
    firstHitMs,
    heapMB,
    privateMB,
    coldReads,
    scrub,
    purge,
    eviction,
  };
}

const [first, ...rest] = process.argv.slice(2);
if (first === 'measure') console.log(JSON.stringify(await measure(rest[0]!, Number(rest[1]))));
else {
  for (const blocks of first ? [first, ...rest] : ['100000', '1000000']) {
    const path = mkdtempSync(join(tmpdir(), 'store-scale-'));
    try {
      await fill(path, Number(blocks));
      for (const file of globSync(join(path, '**')).filter((each) => statSync(each).isFile())) {
        execFileSync('dd', [`if=${file}`, 'iflag=nocache', 'count=0', 'status=none']);
      }
      execFileSync(process.execPath, ['--expose-gc', import.meta.filename, 'measure', path, blocks], {
        stdio: 'inherit',
      });
    } finally {
      rmSync(path, { recursive: true });
    }
  }
}
