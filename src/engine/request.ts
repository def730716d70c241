import type { Socket } from 'node:net';
import { z } from 'zod';
import { refusalBodySchema } from '../protocol/api/endpoint.ts';

/** One thing that a command can ask of a running engine. */
export interface EngineRequest<Input extends z.ZodType = z.ZodType, Reply extends z.ZodType = z.ZodType> {
  name: string;
  input: Input;
  reply: Reply;
}

export function engineRequest<Input extends z.ZodType, Reply extends z.ZodType>(
  name: string,
  input: Input,
  reply: Reply,
): EngineRequest<Input, Reply> {
  return { name, input, reply };
}

// A connection carries one line of JSON each way.

export const engineProtocolVersion = 1;
export const questionSchema = z.object({ version: z.int(), name: z.string(), input: z.unknown() });
export const answerSchema = z.union([
  z.object({ refusal: refusalBodySchema }),
  z.object({ reply: z.unknown() }),
]);

/** The first line that arrives, parsed. It leaves the socket open, and discards whatever follows. */
export async function readMessage(socket: Socket, maxBytes: number): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of socket.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > maxBytes) throw new Error(`the message is over ${maxBytes} bytes`);
    const end = chunk.indexOf('\n');
    chunks.push(end < 0 ? chunk : chunk.subarray(0, end));
    if (end >= 0) return JSON.parse(Buffer.concat(chunks).toString());
  }
  throw new Error('the connection ended early');
}
