import { truncateSync } from 'node:fs';
import { DatabaseSync } from 'node:sqlite';

const sqliteBusy = 5;
const sqliteNotADatabase = 26;

/**
 * Takes the system's lock on a file and returns what releases it, or nothing if someone else holds it.
 * The kernel ends it with the process, and it holds across containers and users. Node has no call for file
 * locks, but SQLite takes one for an exclusive transaction, and writes nothing while that stays open.
 */
export function tryLock(path: string): (() => void) | undefined {
  const database = new DatabaseSync(path);
  try {
    database.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
    return () => database.close();
  } catch (error) {
    database.close();
    const code = (error as { errcode?: number }).errcode;
    if (code === sqliteBusy) return undefined;
    if (code !== sqliteNotADatabase) throw error;
    truncateSync(path);
    return tryLock(path);
  }
}
