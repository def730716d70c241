import type { z } from 'zod';
import type { Db } from '../db/database.ts';

/** One key of `org set`. A capability lists its own under `orgSettings`. */
export interface OrgSetting<T> {
  key: string;
  description: string;
  /** Parses the text that a person types, which is also what is stored. */
  schema: z.ZodType<T, string>;
  default: T;
  /** The least role that may change it. `operator` means only from the hub's own command line. */
  setBy: 'admin' | 'owner' | 'operator';
  /** Runs in the transaction that changed it. It may refuse the new value. */
  onChange?: (tx: Db, orgId: string) => Promise<void>;
}

export async function readOrgSetting<T>(db: Db, orgId: string, setting: OrgSetting<T>): Promise<T> {
  const row = await db
    .selectFrom('org_settings')
    .select('value')
    .where('org_id', '=', orgId)
    .where('key', '=', setting.key)
    .executeTakeFirst();
  return row ? setting.schema.parse(row.value) : setting.default;
}
