// A store in a process of its own, for tests that kill it or expect it to die: `node store-process.js FOLDER MODE`.
// It reads blocks FIRST to LAST, prints how many it holds, and then either stops or writes until it is killed.
// It is JavaScript because it starts a hundred times, and stripping types would take a quarter of each run.
import { createSecretKey, hash } from 'node:crypto';
import { systemClock } from '../../dist/base/clock.js';
import { blockIdOf } from '../../dist/protocol/block.js';
import { openBlockStore, openDataFolder } from '../../dist/store/index.js';

const [path, mode, first, last] = process.argv.slice(2);
const key = createSecretKey(hash('sha256', 'p', 'buffer'));

function numbered(from, to) {
  return Array.from({ length: to - from }, (_, index) => {
    const bytes = Buffer.alloc(1024 << ((from + index) % 8), `${from + index} `);
    return { id: blockIdOf(bytes), bytes };
  });
}

async function countHeld(blocks) {
  const read = await store.read(
    'p',
    blocks.map(({ id }) => id),
  );
  if (read.some((bytes, index) => bytes && !bytes.equals(blocks[index].bytes)))
    throw new Error('wrong bytes');
  return read.filter(Boolean).length;
}

const folder = await openDataFolder(path);
const store = await openBlockStore({
  folder,
  size: { bytes: 8 << 20 },
  keyOf: () => key,
  clock: systemClock,
  log: { warn() {} },
});
if (mode !== 'hasty') await store.settled();
console.log(
  `held ${await countHeld(numbered(Number(first), Number(last)))} broken ${store.stats().filesRepaired} repairs ${store.stats().repairs}`,
);

for (let next = Number(last); mode === 'write'; next += 8) {
  const blocks = numbered(next, next + 8);
  const [result] = await Promise.all([store.put('p', blocks), folder.state.write('next', next)]);
  await countHeld(blocks.slice(0, 6));
  console.log(`${result} ${next + 8}`);
}
await store.close();
await folder.close();
