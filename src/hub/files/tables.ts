import { createTable, nullable } from '../db/create-table.ts';
import type { Migrations } from '../db/database.ts';

declare module '../db/database.ts' {
  interface Tables {
    projects: {
      id: string;
      org_id: string;
      name: string;
      sequence: number;
      created_at: number;
      deleted_at: number | null;
    };
  }
}

export const migrations: Migrations = {
  async '030-files'(db, { text, integer }) {
    await createTable(db, 'projects', {
      columns: {
        id: text,
        org_id: text,
        name: text,
        sequence: integer,
        created_at: integer,
        deleted_at: nullable(integer),
      },
      key: ['id'],
      indexes: [['org_id', 'name']],
    });
  },
};
