import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { messageOf, systemCode } from '../../base/errors.ts';
import { Refusal } from '../../protocol/refusal.ts';

/** Runs git in the working folder, and gives what it printed. */
export async function git(...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)('git', args, { timeout: 60_000 })).stdout.replace(/\r?\n$/, '');
  } catch (error) {
    if (systemCode(error) === 'ENOENT')
      throw new Refusal('failed', 'git is not on the PATH. Install git and git-lfs.');
    const { stdout = '', stderr = '' } = error as { stdout?: string; stderr?: string };
    throw new Refusal('failed', `git ${args[0]} failed: ${(stderr + stdout).trim() || messageOf(error)}`, {
      cause: error,
    });
  }
}

/** A setting's value, or the empty text. */
export function readConfig(key: string, ...where: string[]): Promise<string> {
  return git('config', ...where, '--default', '', '--get', key);
}

/** Where git-lfs keeps its own temporary files. It takes a download by renaming it, so that must be on its disk. */
export async function lfsTempFolder(): Promise<string> {
  const [gitFolder, storage] = await Promise.all([
    git('rev-parse', '--git-common-dir'),
    readConfig('lfs.storage'),
  ]);
  return resolve(gitFolder, storage || 'lfs', 'tmp');
}
