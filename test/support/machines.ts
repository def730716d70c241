import { execFile, spawnSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const checkout = fileURLToPath(new URL('../..', import.meta.url));

export interface Outcome {
  exitCode: number | string;
  stdout: string;
  stderr: string;
}

/** Runs a program to its end, whatever its exit code. */
export function attempt([program, ...args]: string[], options = {}): Promise<Outcome> {
  return new Promise((resolve) => {
    execFile(program!, args, { maxBuffer: 2 ** 26, ...options }, (error, stdout, stderr) =>
      resolve({ exitCode: error ? (error.code ?? String(error.signal)) : 0, stdout, stderr }),
    ).stdin?.end();
  });
}

/** Runs a program that must succeed, and gives what it printed. */
export async function output(command: string[], options = {}) {
  const { exitCode, stdout, stderr } = await attempt(command, options);
  if (exitCode !== 0) throw new Error(`${command.join(' ')} ended with ${exitCode}:\n${stdout}${stderr}`);
  return stdout.trim();
}

/**
 * A tar file of Debian 12 with systemd and no Node, made from this machine's own package sources. It is kept between
 * runs, and tests that ask at the same time wait for one build.
 */
export async function debianTar() {
  const recipe = [
    '--mode=root',
    '--variant=essential',
    '--include=systemd,dbus,passwd,libstdc++6,ca-certificates',
    'bookworm',
  ];
  const folder = '/var/cache/office-cache-tests/debian';
  const tar = join(folder, `debian-${hash('sha256', recipe.join()).slice(0, 8)}.tar`);
  const sources = ['/etc/apt/sources.list.d/debian.sources', '/etc/apt/sources.list']
    .filter(existsSync)
    .slice(0, 1);
  const build = `[ -f "$0" ] || { mmdebstrap --format=tar ${recipe.join(' ')} "$0.partial" "$@" && mv "$0.partial" "$0"; }`;
  mkdirSync(folder, { recursive: true });
  await output(['flock', folder, 'sh', '-c', build, tar, ...sources]);
  return tar;
}

/** The id of a process's first child. It rejects while there is none. */
export function childOf(pid: number | undefined) {
  return output(['pgrep', '--parent', String(pid), '--oldest']);
}

/** Whether a test can use a program. Under .ci/run, which installs them all, a missing one fails the test instead. */
export function isInstalled(program: string) {
  return Boolean(process.env.CI) || spawnSync('sh', ['-c', 'command -v "$0"', program]).status === 0;
}
