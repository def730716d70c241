import type { HttpBindings } from '@hono/node-server';
import type { Context } from 'hono';
import type { z } from 'zod';
import { Refusal } from '../../protocol/refusal.ts';
import { cameOverHttps } from '../accounts/caller-address.ts';
import type { Hub } from './hub.ts';

/** The most that the hub reads from a caller with no credential. */
export const maxStrangerBodyBytes = 32 * 1024;

export function bearerToken(context: Context): string {
  const token = /^Bearer +(\S+)$/i.exec(context.req.header('authorization') ?? '')?.[1];
  if (!token)
    throw new Refusal('unauthenticated', 'Sign in with office-cache login, or send Authorization: Bearer.');
  return token;
}

/** The hub's address as it should be handed out, with no trailing slash. */
export function publicUrlOf(hub: Hub, context: Context): string {
  const scheme = cameOverHttps(hub, context) ? 'https' : 'http';
  return hub.settings.publicUrl ?? `${scheme}://${new URL(context.req.url).host}`;
}

/** The request's body as it arrives, read from the socket directly. Refuses once it passes `maxBytes`. */
export async function* bodyChunks(context: Context, maxBytes: number): AsyncGenerator<Buffer> {
  const tooLarge = (): Refusal =>
    new Refusal(
      'body_too_large',
      `This request may hold at most ${maxBytes} bytes. Send it in smaller parts.`,
    );
  if (Number(context.req.header('content-length')) > maxBytes) throw tooLarge();

  const { incoming } = context.env as HttpBindings;
  let bytes = 0;
  try {
    for await (const chunk of incoming.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > maxBytes) break;
      yield chunk;
    }
  } catch (cause) {
    throw new Refusal('bad_request', 'The request was cut off. Send it again.', { cause });
  }
  if (bytes > maxBytes) throw tooLarge();
}

export async function readJsonBody(chunks: AsyncIterable<Buffer>): Promise<unknown> {
  const text = new TextDecoder().decode(Buffer.concat(await Array.fromAsync(chunks)));
  try {
    return text === '' ? {} : JSON.parse(text);
  } catch (cause) {
    throw new Refusal('bad_request', 'The request body is not JSON.', { cause });
  }
}

/** Refuses with `invalid_request`, naming the first few fields that are wrong. */
export function parseInput<T>(schema: z.ZodType<T>, input: unknown): T {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues
    .slice(0, 5)
    .map(({ path, message }) => `${path.join('.') || 'request'}: ${message}`);
  throw new Refusal('invalid_request', `${faults.join('; ')}.`);
}
