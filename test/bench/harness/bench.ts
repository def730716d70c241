import type { SpawnOptions } from 'node:child_process';
import { mkdirSync, mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startProcess } from './processes.ts';
import { summarize, type Result, type Sample, type Summary } from './report.ts';

/** What a scenario works with. All that it starts or makes through this ends with the scenario. */
export class Bench extends AsyncDisposableStack {
  readonly rounds: number;
  readonly report: (result: Result) => void;
  readonly #root = mkdtempSync(join(tmpdir(), 'oc-bench-'));
  #paths = 0;

  constructor(rounds: number, report: (result: Result) => void) {
    super();
    this.rounds = rounds;
    this.report = report;
    this.defer(() => rm(this.#root, { recursive: true, force: true }));
  }

  /** A path that nothing is at yet. */
  path(name: string) {
    return join(this.#root, `${name}-${(this.#paths += 1)}`);
  }

  folder(name: string) {
    const path = this.path(name);
    mkdirSync(path);
    return path;
  }

  start(command: string[], options?: SpawnOptions) {
    return this.adopt(startProcess(command, options), (process) => process.stop());
  }

  /** Runs each contender once a round, starting each round with the next one, so that drift hits all alike. */
  async interleave<Name extends string>(contenders: Record<Name, (round: number) => Promise<Sample>>) {
    const names = Object.keys(contenders) as Name[];
    const samples = new Map(names.map((name) => [name, [] as Sample[]]));
    for (let round = 0; round < this.rounds; round += 1) {
      for (const name of [...names.slice(round % names.length), ...names.slice(0, round % names.length)]) {
        samples.get(name)!.push(await contenders[name](round));
      }
    }
    return Object.fromEntries(names.map((name) => [name, summarize(samples.get(name)!)])) as Record<
      Name,
      Summary
    >;
  }
}
