import { createTable, nullable } from '../db/create-table.ts';
import type { Migrations } from '../db/database.ts';

declare module '../db/database.ts' {
  interface Tables {
    webhooks: {
      id: string;
      org_id: string;
      url: string;
      description: string;
      secret: string;
      old_secret: string | null;
      old_secret_until: number | null;
      /** The number of the last event that the receiver accepted. */
      delivered_through: number;
      /** No replica starts on it before this. One that is delivering keeps it ahead, as its lease. */
      due_at: number;
      failures: number;
      last_error: string | null;
      last_delivered_at: number | null;
      disabled_at: number | null;
      created_at: number;
    };
  }
}

export const migrations: Migrations = {
  async '110-webhooks'(db, { text, integer }) {
    await createTable(db, 'webhooks', {
      columns: {
        id: text,
        org_id: text,
        url: text,
        description: text,
        secret: text,
        old_secret: nullable(text),
        old_secret_until: nullable(integer),
        delivered_through: integer,
        due_at: integer,
        failures: integer,
        last_error: nullable(text),
        last_delivered_at: nullable(integer),
        disabled_at: nullable(integer),
        created_at: integer,
      },
      key: ['id'],
      indexes: [['org_id']],
    });
  },
};
