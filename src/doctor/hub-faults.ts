import { messageOf, systemCode } from '../base/errors.ts';
import { isRefusal } from '../protocol/refusal.ts';
import { fail, notChecked, shared, type Probe, type Verdict } from './check.ts';

/** The cause alone, without the transport's advice to run the doctor. */
export function causeOf(error: unknown): string {
  if (!isRefusal(error)) return messageOf(error);
  if (error.code !== 'hub_unreachable') return `${error.code}: ${error.message}`;
  if (!(error.cause instanceof Error)) return error.message;
  // Node's errors about a proxy quote its address, password included.
  const reason = (error.cause.message || String(systemCode(error.cause))).replace(/\/\/[^/\s]*@/g, '//');
  return `The hub did not answer: ${reason.trim().replace(/\.$/, '')}.`;
}

/** For a call that the hub did not answer as it should. */
export function failedCall(error: unknown, fix: string): Verdict {
  if (isRefusal(error, 'not_found')) return notChecked('the hub is of an older release');
  return fail(causeOf(error), isRefusal(error, 'hub_unreachable') ? 'See "hub https /health".' : fix);
}

/** For a check that rests on another's probe, and leaves its failure to that one. */
export function orNothing<T>(probe: Probe<T>): Probe<T | undefined> {
  return shared((signal) => probe(signal).catch(() => undefined));
}
