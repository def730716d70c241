// Many readers in one process, each with a connection of its own. Usage: crowd.ts PROJECT READERS BLOCKS_EACH
import { openProject } from './project.ts';

const [project, readers, blocksEach] = process.argv.slice(2);
const { wants, connect } = await openProject(project!);

const connecting = performance.now();
const offices = await Promise.all(Array.from({ length: Number(readers) }, connect));
const began = performance.now();
let bytes = 0;
const leftOver = await Promise.all(
  offices.map((office, reader) => {
    const own = Array.from(
      { length: Number(blocksEach) },
      (_none, index) => wants[(reader * Number(blocksEach) + index) % wants.length]!,
    );
    return office.fetch(own, (_want, block) => void (bytes += block.length));
  }),
);
console.log(
  JSON.stringify({
    bytes,
    failed: leftOver.filter((left) => left.length > 0).length,
    connectSeconds: (began - connecting) / 1000,
    seconds: (performance.now() - began) / 1000,
  }),
);
for (const office of offices) office.close();
