// Polls a cache's /livez every 10 ms until SIGTERM, and prints how long each took. Usage: monitor.ts PORT
import { setTimeout } from 'node:timers/promises';

const mostPolls = 100_000;
const poll = async () => (await fetch(`http://127.0.0.1:${process.argv[2]}/livez`)).text();
const state = { stopped: false };
process.on('SIGTERM', () => (state.stopped = true));
await poll();
console.error('ready');

const latenciesMs: number[] = [];
while (!state.stopped && latenciesMs.length < mostPolls) {
  const began = performance.now();
  await poll();
  latenciesMs.push(performance.now() - began);
  await setTimeout(10);
}
console.log(JSON.stringify(latenciesMs));
