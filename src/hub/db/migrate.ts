import { Migrator, type Migration } from 'kysely/migration';
import { Refusal } from '../../protocol/refusal.ts';
import type { Database, Migrations } from './database.ts';

/** Brings the schema up to date in one transaction. A database from a newer release is refused, untouched. */
export async function migrate({ db, types }: Database, migrations: Migrations): Promise<void> {
  const known: Record<string, Migration> = {};
  for (const [name, up] of Object.entries(migrations)) known[name] = { up: (tx) => up(tx, types) };

  const { error } = await new Migrator({
    db,
    provider: { getMigrations: () => Promise.resolve(known) },
  }).migrateToLatest();
  if (error instanceof Error && /previously executed migration .* is missing/.test(error.message)) {
    throw new Refusal('newer_format', "The hub's database is from a newer release. Upgrade office-cache.", {
      cause: error,
    });
  }
  if (error) throw error;
}
