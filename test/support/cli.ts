import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { scratchFolder } from './scratch.ts';

export interface CliOptions {
  env?: Record<string, string | undefined>;
  cwd?: string;
  input?: string;
  /** `office-cache` unless given. */
  bin?: string;
  /** A command to run it under, such as `['ip', 'netns', 'exec', name]`. */
  under?: string[];
}

export const binPath = (bin = 'office-cache') =>
  fileURLToPath(new URL(`../../dist/bin/${bin}.js`, import.meta.url));

/**
 * Starts the built command with a home of its own, mDNS on loopback only, and none of this machine's settings.
 * It is killed when the test ends.
 */
export function startCli(args: string[], { env, cwd, input, bin, under = [] }: CliOptions = {}) {
  const home = env?.SERVICE_HOME ?? scratchFolder();
  const [program, ...rest] = [...under, process.execPath, binPath(bin), ...args];
  const child = spawn(program!, rest, {
    cwd: cwd ?? scratchFolder(),
    env: { PATH: process.env.PATH, HOME: home, SERVICE_HOME: home, SERVICE_MDNS: '127.0.0.1', ...env },
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  child.stdin.on('error', () => {}).end(input);

  const exited = once(child, 'close').then(([exitCode, signal]) => ({
    exitCode,
    signal,
    ...output,
    get json() {
      return JSON.parse(output.stdout);
    },
  }));
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(async () => {
    await stop('SIGKILL');
  });
  return { child, output, exited, stop };
}

export const runCli = (args: string[], options?: CliOptions) => startCli(args, options).exited;

/** Runs commands as the holder of a token, all from one home and so as one device. */
export function cliAs(hubUrl: string, token: string, env: CliOptions['env'] = {}) {
  const settings = { SERVICE_HUB_URL: hubUrl, SERVICE_TOKEN: token, SERVICE_HOME: scratchFolder(), ...env };
  return Object.assign((...args: string[]) => runCli(args, { env: settings }), { env: settings });
}
