import { DatabaseSync } from 'node:sqlite';
import { Refusal } from '../../protocol/refusal.ts';

const sqliteBusy = 5;

/**
 * Keeps other commands out of a folder. It is SQLite's lock on an empty database, because that is the one file
 * lock in Node that the system releases, on every platform, however the process ends.
 */
export function lockFolder(root: string, lockFile: string): Disposable {
  const database = new DatabaseSync(lockFile);
  try {
    database.exec('pragma journal_mode = memory; begin exclusive');
  } catch (error) {
    database.close();
    if ((error as { errcode?: number }).errcode !== sqliteBusy) throw error;
    throw new Refusal(
      'already_running',
      `Another office-cache is working in ${root}. Wait for it, or stop it.`,
    );
  }
  return database;
}
