import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { delimiter, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

const forwardedSignals = /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP']);

/** A step that failed. With no message, its program has already said why. */
export class StepFailure extends Error {
  /** @param {string} message */
  constructor(message, exitCode = 1) {
    super(message);
    this.exitCode = exitCode;
  }
}

/**
 * Runs a program to its end, passing signals on. Set-up steps print on stderr alone, which leaves stdout to the task.
 * @param {string} program
 * @param {string[]} args
 * @param {import('node:child_process').SpawnOptions} [options]
 * @returns {Promise<void>}
 */
export function run(program, args, options) {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { cwd: root, stdio: ['ignore', 2, 2], ...options });
    const forward = (/** @type {NodeJS.Signals} */ signal) => child.kill(signal);
    for (const signal of forwardedSignals) process.on(signal, forward);
    child.on('error', (error) => reject(new StepFailure(`Could not run ${program}: ${error.message}`, 127)));
    child.on('close', (code, signal) => {
      for (const name of forwardedSignals) process.off(name, forward);
      if (code === 0) resolve();
      else reject(new StepFailure('', signal ? 128 + constants.signals[signal] : (code ?? 1)));
    });
  });
}

/**
 * This process's environment, in which `node` means the given one.
 * @param {string} node
 */
export function environmentFor(node) {
  const pathName = Object.keys(process.env).find((name) => name.toUpperCase() === 'PATH') ?? 'PATH';
  return { ...process.env, [pathName]: `${dirname(node)}${delimiter}${process.env[pathName]}` };
}

/**
 * Runs the user's own npm, with its registry settings, under `node` and on `folder` alone.
 * @param {string} node
 * @param {string} folder
 * @param {string[]} args
 */
export function runNpm(node, folder, args) {
  // The npm that started this script passes its flags down, as in `npm install -g` or `npm pack --dry-run`.
  const all = [...args, '--prefix', folder, '--global=false', '--dry-run=false', '--no-audit', '--no-fund'];
  const options = { cwd: folder, env: environmentFor(node) };
  const npmScript = process.env.npm_execpath;
  return npmScript?.endsWith('npm-cli.js')
    ? run(node, [npmScript, ...all], options)
    : run('npm', all, options);
}
