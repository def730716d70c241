import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import type { z } from 'zod';
import { messageOf, systemCode } from '../base/errors.ts';
import type { ErrorCode } from '../protocol/error-codes.ts';
import { Refusal } from '../protocol/refusal.ts';
import { socketPlaces } from './address.ts';
import { answerSchema, engineProtocolVersion, readMessage, type EngineRequest } from './request.ts';

const maxAnswerBytes = 64 * 1024 * 1024;

/** Connects to the engine of `folder`, or refuses with `engine_unreachable`. */
export async function connectToEngine(folder: string): Promise<Socket> {
  const failures: unknown[] = [];
  const places = await socketPlaces(folder, 'client').catch((error: unknown) => void failures.push(error));
  for (const place of places ?? []) {
    try {
      await using name = await place();
      const socket = connect(name.path);
      await once(socket, 'connect');
      return socket.on('error', () => {}); // Whoever reads it sees the failure.
    } catch (error) {
      failures.push(error);
    }
  }
  const denied = failures.some((error) => ['EACCES', 'EPERM'].includes(systemCode(error) ?? ''));
  const message = denied
    ? `Only its owner may ask the engine in ${folder}. Run the command as that user, or with sudo.`
    : `No engine is running in ${folder}. Start it, or run office-cache-doctor to see why it stopped.`;
  throw new Refusal('engine_unreachable', message, {
    cause: failures[0],
    details: { reason: denied ? 'denied' : 'absent' },
  });
}

/** Asks the engine that runs in `folder`. Its refusals arrive as they were thrown. */
export async function askEngine<R extends EngineRequest>(
  folder: string,
  request: R,
  input: z.input<R['input']>,
  { timeoutMs = 30_000 }: { timeoutMs?: number } = {},
): Promise<z.output<R['reply']>> {
  const socket = await connectToEngine(folder);
  let answer: z.output<typeof answerSchema>;
  try {
    socket.setTimeout(timeoutMs, () => socket.destroy(new Error(`silent for ${timeoutMs / 1000} s`)));
    socket.write(`${JSON.stringify({ version: engineProtocolVersion, name: request.name, input })}\n`);
    answer = answerSchema.parse(await readMessage(socket, maxAnswerBytes));
  } catch (cause) {
    const message = `The engine in ${folder} did not answer (${messageOf(cause)}). Look at its log.`;
    throw new Refusal('engine_unreachable', message, { cause, details: { reason: 'silent' } });
  } finally {
    socket.destroy();
  }
  if ('refusal' in answer) {
    const { code, error, ...details } = answer.refusal;
    throw new Refusal(code as ErrorCode, error, { details });
  }
  const reply = request.reply.safeParse(answer.reply);
  if (reply.success) return reply.data as z.output<R['reply']>;
  throw new Refusal('failed', `The engine in ${folder} is of another release. Restart it.`);
}
