import { z } from 'zod';
import { Refusal } from '../../protocol/refusal.ts';
import { hashSecret, mintSecret } from '../accounts/secrets.ts';
import { bodyChunks, maxStrangerBodyBytes } from '../core/request.ts';
import { readCookie, writeCookie } from './cookies.ts';
import type { Visit } from './view.ts';

const maxFormBytes = 256 * 1024;

/** A name that ends in `[]` gathers a list, under the name without them. */
export type FormValues = Record<string, string | string[]>;

/** A form that was refused, to be shown again as it was filled in. */
export interface RefusedForm {
  action: string;
  values: FormValues;
  refusal: Refusal;
}

/** For a `Checkbox`, which a browser leaves out unless it is ticked. */
export const checkboxSchema = z.string().optional().transform(Boolean);

/** What this browser's forms must carry. It derives from a cookie that no other site can read. */
export function formToken(visit: Visit): string {
  let secret = readCookie(visit, visit.actor ? 'session' : 'visitor');
  if (!secret) {
    secret = mintSecret('ocvis').secret;
    writeCookie(visit, 'visitor', secret);
  }
  return hashSecret(`form:${secret}`);
}

export async function readForm({ context, actor }: Visit): Promise<FormValues> {
  const maxBytes = actor ? maxFormBytes : maxStrangerBodyBytes;
  const text = Buffer.concat(await Array.fromAsync(bodyChunks(context, maxBytes))).toString();
  const values: FormValues = Object.create(null);
  for (const [name, value] of new URLSearchParams(text)) {
    const key = name.replace(/\[\]$/, '');
    const list = values[key];
    if (key === name) values[key] = value;
    else if (Array.isArray(list)) list.push(value);
    else values[key] = [value];
  }
  return values;
}

/** Refuses a form that did not come from one of this browser's own pages. */
export function requireOwnForm(visit: Visit, values: FormValues): void {
  const fromElsewhere = /^(cross|same)-site$/.test(visit.context.req.header('sec-fetch-site') ?? '');
  // Hashing both sides keeps the time of the comparison from telling anything.
  if (!fromElsewhere && hashSecret(String(values._token)) === hashSecret(formToken(visit))) return;
  throw new Refusal(
    'forbidden',
    'The form was out of date or came from another site, so nothing was changed. Reload the page, with cookies allowed, and try again.',
  );
}

export function parseForm<T>(schema: z.ZodType<T>, values: FormValues): T {
  const parsed = schema.safeParse({ ...values }, { error: plainFault });
  if (parsed.success) return parsed.data;
  const fields = Object.fromEntries(
    parsed.error.issues.map(({ path, message }) => [String(path[0]), message]),
  );
  const faults = Object.entries(fields).map(
    ([name, message]) => `${name.replace(/[A-Z]/g, ' $&').toLowerCase()}: ${message}`,
  );
  throw new Refusal('invalid_request', `Check the form. ${faults.join('; ')}.`, { details: { fields } });
}

function plainFault(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined || issue.input === '') return 'must be filled in';
  if (issue.code === 'too_big' && issue.origin === 'string')
    return `must be at most ${issue.maximum} characters`;
  return undefined;
}
