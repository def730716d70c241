import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { z } from 'zod';
import { messageOf } from '../../base/errors.ts';
import { agentHeadersSchema, lfsPointerSchema } from '../../protocol/api/lfs.ts';
import { isRefusal, Refusal } from '../../protocol/refusal.ts';
import type { Transfers } from './transfers.ts';

const transferSchema = lfsPointerSchema.extend({ action: z.object({ header: agentHeadersSchema }) });
const messageSchema = z.discriminatedUnion('event', [
  z.object({ event: z.literal('init') }),
  z.object({ event: z.literal('terminate') }),
  transferSchema.extend({ event: z.literal('download') }),
  transferSchema.extend({ event: z.literal('upload'), path: z.string() }),
]);

function parseMessage(line: string): z.infer<typeof messageSchema> {
  try {
    return messageSchema.parse(JSON.parse(line));
  } catch (cause) {
    const advice = 'git-lfs runs the agent itself, once office-cache lfs install has set it up.';
    throw new Refusal('usage_error', `That is not a transfer that a hub asked for. ${advice}`, { cause });
  }
}

/** Speaks git-lfs's custom transfer protocol, a line of JSON each way, until it is told to end. */
export async function runAgent(hubUrl: string, input: Readable, output: Writable): Promise<void> {
  const say = (message: object): void => void output.write(`${JSON.stringify(message)}\n`);
  // git-lfs starts all its agents at once, and may have work for only one.
  let transfers: Transfers | undefined;
  try {
    for await (const line of createInterface({ input })) {
      const message = parseMessage(line);
      if (message.event === 'terminate') return;
      if (message.event === 'init') {
        say({});
        continue;
      }
      const { oid, size, action } = message;
      let bytesSoFar = 0;
      const advance = (bytes: number): void => {
        const bytesSinceLast = Math.min(bytes, size - bytesSoFar);
        say({ event: 'progress', oid, bytesSoFar: (bytesSoFar += bytesSinceLast), bytesSinceLast });
      };
      try {
        transfers ??= await (await import('./transfers.ts')).Transfers.open(hubUrl);
        const transfer = { oid, size, headers: action.header, advance };
        const path =
          message.event === 'upload'
            ? await transfers.upload(transfer, message.path)
            : await transfers.download(transfer);
        say({ event: 'complete', oid, path });
      } catch (error) {
        const { status = 1, code = 'failed' } = isRefusal(error) ? error : {};
        say({ event: 'complete', oid, error: { code: status, message: `${code}: ${messageOf(error)}` } });
      }
    }
  } finally {
    input.destroy();
    await transfers?.close();
  }
}
