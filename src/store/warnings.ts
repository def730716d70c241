import { hourMs, type Clock } from '../base/clock.ts';
import type { Log } from '../base/log.ts';

export type Warn = (kind: string, message: string) => void;

/** Logs each kind of warning at most once an hour, with how many were left out, however long a fault lasts. */
export function sparingWarnings(log: Log, clock: Clock): Warn {
  const kinds = new Map<string, { at: number; leftOut: number }>();
  return (kind, message) => {
    const last = kinds.get(kind);
    if (last && clock.monotonic() - last.at < hourMs) {
      last.leftOut += 1;
      return;
    }
    log.warn(last?.leftOut ? { repeats: last.leftOut } : {}, message);
    kinds.set(kind, { at: clock.monotonic(), leftOut: 0 });
  };
}
