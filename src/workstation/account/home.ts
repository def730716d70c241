import { hash } from 'node:crypto';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

export type Environment = Record<string, string | undefined>;

/** Where this user's device key, session, grants and register of folders are kept. */
export function homeFolder(env: Environment): string {
  if (env.SERVICE_HOME) return resolve(env.SERVICE_HOME);
  // Not the roaming profile on Windows: a device key must stay on its device.
  const base = process.platform === 'win32' ? env.LOCALAPPDATA : env.XDG_CONFIG_HOME;
  return join(base || join(homedir(), '.config'), 'office-cache');
}

/** The file, in one of the home's folders, that holds the record for `key`. */
export function recordPath(home: string, folder: string, ...key: string[]): string {
  return join(home, folder, `${hash('sha256', JSON.stringify(key), 'hex').slice(0, 32)}.json`);
}
