import { Kysely, PostgresDialect, sql } from 'kysely';
import { Pool, TypeOverrides, types as pgTypes } from 'pg';
import type { Log } from '../../base/log.ts';
import type { Database } from './database.ts';

export function openPostgres(url: string, log: Log): Database {
  // pg gives 64-bit integers and their sums as strings. Ours all fit a number.
  const types = new TypeOverrides();
  types.setTypeParser(pgTypes.builtins.INT8, Number);
  types.setTypeParser(pgTypes.builtins.NUMERIC, Number);

  const pool = new Pool({ connectionString: url, types, max: 10, connectionTimeoutMillis: 10_000 });
  pool.on('error', (err) => log.warn({ err }, 'lost an idle database connection'));
  return {
    db: new Kysely({ dialect: new PostgresDialect({ pool }) }),
    types: { text: sql`text collate "C"`, integer: sql`bigint`, bytes: sql`bytea` },
  };
}
