import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter } from 'node:path';
import { promisify } from 'node:util';

export const isRoot = (): boolean => process.getuid?.() === 0;

/** Docker and Podman each leave a file to say so. */
export const inContainer = (): boolean => ['/.dockerenv', '/run/.containerenv'].some(existsSync);

/** Whether this is office-cache's own image. */
export const inImage = (): boolean => existsSync('/app/docker/health-check.js');

/** What a system tool prints. It rejects if the tool is missing or fails. */
export async function toolOutput([program, ...args]: string[], signal?: AbortSignal): Promise<string> {
  const env = { ...process.env, PATH: [process.env.PATH, '/usr/sbin', '/sbin'].join(delimiter), LC_ALL: 'C' };
  const options = { env, signal, killSignal: 'SIGKILL', timeout: 120_000, maxBuffer: 2 ** 24 } as const;
  return (await promisify(execFile)(program!, args, options)).stdout.trim();
}

/** For a command that the reader will paste. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
