import { once } from 'node:events';
import { chmod, rm } from 'node:fs/promises';
import { createServer, type Server, type Socket } from 'node:net';
import { z } from 'zod';
import { messageOf } from '../base/errors.ts';
import { isRefusal, Refusal } from '../protocol/refusal.ts';
import { socketPlaces, type SocketName } from './address.ts';
import { connectToEngine } from './client.ts';
import { engineProtocolVersion, questionSchema, readMessage, type EngineRequest } from './request.ts';

export interface EngineHandler {
  name: string;
  answer: (input: unknown, signal: AbortSignal) => unknown;
}

/** `signal` aborts when the caller leaves or the engine stops. A `Refusal` reaches the caller as it is. */
export function handle<R extends EngineRequest>(
  request: R,
  answer: (
    input: z.output<R['input']>,
    signal: AbortSignal,
  ) => z.input<R['reply']> | Promise<z.input<R['reply']>>,
): EngineHandler {
  return {
    name: request.name,
    answer(input, signal) {
      const parsed = request.input.safeParse(input);
      if (!parsed.success) throw new Refusal('invalid_request', z.prettifyError(parsed.error));
      return answer(parsed.data as z.output<R['input']>, signal);
    },
  };
}

export interface EngineServer {
  stop(): Promise<void>;
}

const maxQuestionBytes = 1024 * 1024;
const questionWithinMs = 10_000;
const maxCallers = 64;

/** Answers commands for the engine of `folder`, on a socket that only this user and root can open. */
export async function serveEngine(folder: string, handlers: readonly EngineHandler[]): Promise<EngineServer> {
  const running = await connectToEngine(folder).catch(() => undefined);
  if (running) {
    running.destroy();
    throw new Refusal('already_running', `An engine is already running in ${folder}. Stop it first.`);
  }

  const callers = new Set<Socket>();
  const server = createServer((socket) => {
    callers.add(socket);
    socket.on('close', () => callers.delete(socket)).on('error', () => {});
    void answerCaller(socket, handlers);
  });
  server.maxConnections = maxCallers;
  const name = await listenInFirstPlace(server, folder);
  server.on('error', () => {}); // A failed accept costs one caller its answer.

  return {
    async stop() {
      for (const socket of callers) socket.destroy();
      await new Promise((resolve) => server.close(resolve));
      await name[Symbol.asyncDispose]();
    },
  };
}

async function listenInFirstPlace(server: Server, folder: string): Promise<SocketName> {
  const failures: string[] = [];
  for (const place of await socketPlaces(folder, 'server')) {
    let name: SocketName | undefined;
    try {
      name = await place();
      const isFile = process.platform !== 'win32';
      if (isFile) await rm(name.path, { force: true }); // Left by an engine that was killed.
      await once(server.listen(name.path), 'listening');
      if (isFile) await chmod(name.path, 0o600);
      return name;
    } catch (error) {
      server.close();
      await name?.[Symbol.asyncDispose]();
      failures.push(messageOf(error));
    }
  }
  throw new Refusal(
    'folder_unusable',
    `No control socket could be made for ${folder} (${failures.join('; ')}). Check the folder's owner and free space.`,
  );
}

async function answerCaller(socket: Socket, handlers: readonly EngineHandler[]): Promise<void> {
  const left = new AbortController();
  socket.on('close', () => left.abort());
  socket.setTimeout(questionWithinMs, () => socket.destroy());
  let answer: object;
  try {
    const { version, name, input } = questionSchema.parse(await readMessage(socket, maxQuestionBytes));
    socket.setTimeout(0).resume(); // Reading on is how the caller's leaving gets noticed.
    if (version > engineProtocolVersion) {
      throw new Refusal('newer_format', 'The running engine is older than this command. Restart it.');
    }
    const handler = handlers.find((each) => each.name === name);
    if (!handler) throw new Refusal('not_found', `This engine does not answer "${name}".`);
    answer = { reply: (await handler.answer(input, left.signal)) ?? null };
  } catch (error) {
    answer = { refusal: isRefusal(error) ? error : new Refusal('failed', messageOf(error)) };
  }
  socket.setTimeout(questionWithinMs).end(`${JSON.stringify(answer)}\n`);
}
