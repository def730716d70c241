import { systemClock } from '../../base/clock.ts';
import type { Link } from './link.ts';

/** The most that is asked of a lane whose speed is not yet known, so that a bad one holds little back. */
export const trialWindowBytes = 4 * 1024 * 1024;

const lookEveryMs = 20;
const shortestSampleMs = 80;
const longestSampleMs = 600;
const enoughSampleBytes = 4 * 1024 * 1024;
/** A transfer that has had nothing open for this long is over. */
const idleLimitMs = 500;
/** TLS costs both ends far less CPU, so it takes a tie. */
const quicMustWinBy = 1.05;

/** The link's bytes a millisecond while it has wants open, or `undefined` if the transfer ends first. */
export async function sampleSpeed(link: Link, signal: AbortSignal): Promise<number | undefined> {
  const before = link.meter.read();
  const startedAt = performance.now();
  while (!link.end && !signal.aborted) {
    await systemClock.sleep(lookEveryMs, signal);
    const { bytes, busyMs } = link.meter.read(before);
    if (busyMs >= longestSampleMs || (busyMs >= shortestSampleMs && bytes >= enoughSampleBytes)) {
      return bytes / busyMs;
    }
    if (performance.now() - startedAt - busyMs > idleLimitMs)
      return bytes >= enoughSampleBytes ? bytes / busyMs : undefined;
  }
  return undefined;
}

export function handicapped(link: Link, speed: number): number {
  return link.wire.lane === 'quic' ? speed / quicMustWinBy : speed;
}

/** Waits until the link has nothing open, or for `limitMs`. */
export async function drain(link: Link, limitMs: number, signal: AbortSignal): Promise<void> {
  for (let waited = 0; link.waiting && waited < limitMs && !signal.aborted; waited += lookEveryMs) {
    await systemClock.sleep(lookEveryMs, signal);
  }
}
