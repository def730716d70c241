// Reads one small block every 20 ms until SIGTERM, and prints how long each took. Usage: prober.ts PROJECT
import { setTimeout } from 'node:timers/promises';
import { openProject } from './project.ts';

const mostProbes = 30_000;
const { wants, connect } = await openProject(process.argv[2]!);
const office = await connect();
const state = { stopped: false };
process.on('SIGTERM', () => (state.stopped = true));
console.error('ready');

const latenciesMs: number[] = [];
while (!state.stopped && latenciesMs.length < mostProbes) {
  const began = performance.now();
  const left = await office.fetch(wants.slice(0, 1), () => {});
  if (left.length > 0) throw new Error('The cache did not serve the small block.');
  latenciesMs.push(performance.now() - began);
  await setTimeout(20);
}
console.log(JSON.stringify(latenciesMs));
office.close();
