import { minuteMs, secondMs } from '../../base/clock.ts';
import { findingsOf, type CheckResult } from '../../doctor/report.ts';
import type { Finding } from '../../protocol/announce.ts';
import type { CacheNode } from '../node.ts';
import type { CacheStatus } from '../requests.ts';

const firstAfterMs = 10 * secondMs;
const everyMs = 15 * minuteMs;
/** While something fails, so that a finding does not long outlive its fault. */
const whileFailingEveryMs = 2 * minuteMs;

/** Runs the doctor inside the cache, now and then and when asked, and keeps what it found for the announces. */
export class Checkups {
  readonly #node: CacheNode;
  readonly #status: () => CacheStatus;
  readonly #stop = new AbortController();
  #pause = new AbortController();
  #loop: Promise<void> | undefined;

  constructor(node: CacheNode, status: () => CacheStatus) {
    this.#node = node;
    this.#status = status;
  }

  start(): void {
    const { link } = this.#node;
    link.on('announced', (before) => {
      if (link.state === 'online' && before !== 'online' && this.#node.findings.length > 0)
        this.#pause.abort();
    });
    this.#loop = this.#run();
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#loop;
  }

  /** Every check, those of the data folder included. */
  examine(signal: AbortSignal): Promise<CheckResult[]> {
    return this.#examine(false, signal);
  }

  async #run(): Promise<void> {
    const { clock, log } = this.#node.options;
    const stopping = this.#stop.signal;
    for (let waitMs = firstAfterMs; ;) {
      await clock.sleep(waitMs, AbortSignal.any([stopping, this.#pause.signal]));
      await clock.sleep(this.#node.link.heldMs, stopping); // Some checks call the hub.
      if (stopping.aborted) return;
      this.#pause = new AbortController();
      await this.#examine(true, stopping).catch((err: unknown) =>
        log.warn({ err }, 'The checks could not run.'),
      );
      const failing = this.#node.findings.some(({ status }) => status === 'fail');
      waitMs = (failing ? whileFailingEveryMs : everyMs) * (1 - Math.random() / 10);
    }
  }

  async #examine(quiet: boolean, signal: AbortSignal): Promise<CheckResult[]> {
    const { settings, clock } = this.#node.options;
    const [{ cacheChecks }, { engineRunning }, { runChecks }] = await Promise.all([
      import('./checks.ts'),
      import('./engine.ts'),
      import('../../doctor/run-checks.ts'),
    ]);
    const status = this.#status();
    const checks = [engineRunning(settings, status), ...cacheChecks({ settings, status, clock, quiet })];
    const results = await runChecks(checks, { signal });
    if (!signal.aborted) this.#keep(findingsOf(results));
    return results;
  }

  #keep(findings: Finding[]): void {
    const summary = (some: Finding[]): string => some.map(({ name, status }) => `${status} ${name}`).join();
    const changed = summary(findings) !== summary(this.#node.findings);
    this.#node.findings = findings;
    if (changed) this.#node.link.announceSoon();
  }
}
