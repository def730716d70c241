// Runs the benchmark in a network namespace of its own, and prints each result as a table and all of them as JSON.
// Usage: npm run bench -- [--only NAME,...] [--rounds N] [--json FILE]
import { readdirSync, writeFileSync } from 'node:fs';
import { cpus, release, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { Bench } from './harness/bench.ts';
import { enterOwnNetwork } from './harness/own-network.ts';
import { renderResult, type Result } from './harness/report.ts';

const { values: options } = parseArgs({
  options: {
    only: { type: 'string' },
    rounds: { type: 'string', default: '5' },
    json: { type: 'string' },
  },
});

enterOwnNetwork();

const all = readdirSync(new URL('scenarios', import.meta.url)).map((file) => file.replace(/\.ts$/, ''));
const chosen = options.only?.split(',') ?? all;
if (chosen.some((name) => !all.includes(name))) throw new Error(`--only takes some of: ${all.join(', ')}`);

const machine = {
  cpu: cpus()[0]?.model,
  cores: cpus().length,
  memoryGiB: Math.round(totalmem() / 2 ** 30),
  linux: release(),
  node: process.version,
};
const results: Result[] = [];
for (const name of chosen) {
  await using bench = new Bench(Number(options.rounds), (result) => {
    results.push(result);
    console.log(renderResult(result));
  });
  console.error(`running ${name}`);
  try {
    await (await import(`./scenarios/${name}.ts`)).default(bench);
  } catch (error) {
    console.error(`${name} failed:`, error);
    process.exitCode = 1;
  }
}

const json = JSON.stringify({ machine, rounds: Number(options.rounds), results });
if (options.json) writeFileSync(options.json, `${json}\n`);
else console.log(json);
process.exit();
