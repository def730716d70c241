import { readdirSync } from 'node:fs';
import { privateBytes } from '../bench/harness/processes.ts';
import { atMost, percentile } from '../bench/harness/report.ts';

/** The memory and descriptors of processes that stay up. */
export class Gauges {
  readonly #samples = new Map<string, { megabytes: number; descriptors: number }[]>();

  sample(pids: Record<string, number>) {
    for (const [name, pid] of Object.entries(pids)) {
      const sample = {
        megabytes: privateBytes(pid) / 1e6,
        descriptors: readdirSync(`/proc/${pid}/fd`).length,
      };
      this.#samples.set(name, [...(this.#samples.get(name) ?? []), sample]);
    }
  }

  /** Flat means that the median of the last third is within a fifth of that of the first. */
  checks() {
    return [...this.#samples].flatMap(([name, samples]) =>
      (['megabytes', 'descriptors'] as const).map((field) => {
        const values = samples.map((sample) => sample[field]);
        const third = Math.ceil(values.length / 3);
        const [early, late] = [values.slice(0, third), values.slice(-third)].map((part) =>
          percentile(part, 50),
        );
        return atMost(`${name}, ${field} (${Math.round(early!)} at first)`, late!, Math.ceil(early! * 1.2));
      }),
    );
  }
}
