import { z } from 'zod';
import { engineRequest } from '../engine/request.ts';
import type { Finding } from '../protocol/announce.ts';

const resultSchema = z.object({
  name: z.string(),
  status: z.enum(['pass', 'warn', 'fail', 'skip']),
  detail: z.string(),
  fix: z.string().optional(),
  durationMs: z.number(),
});
export type CheckResult = z.infer<typeof resultSchema>;

/** Has an engine run the checks itself, as its own user and with its own settings. */
export const runDoctor = engineRequest('doctor', z.null(), z.array(resultSchema));

export function worstOf(results: readonly CheckResult[]): 'pass' | 'warn' | 'fail' {
  return (
    (['fail', 'warn'] as const).find((worst) => results.some(({ status }) => status === worst)) ?? 'pass'
  );
}

/** The failures and then the warnings, cut to what an announce holds. */
export function findingsOf(results: readonly CheckResult[]): Finding[] {
  const plain = (text: string, length: number) =>
    text
      .replace(/\s*\p{Cc}+\s*/gu, ' ')
      .slice(0, length)
      .toWellFormed();
  return (['fail', 'warn'] as const).flatMap((status) =>
    results
      .filter((result) => result.status === status)
      .map(({ name, detail, fix }) => ({
        name: plain(name, 300),
        status,
        detail: plain(fix ? `${detail} ${fix}` : detail, 2000),
      })),
  );
}
