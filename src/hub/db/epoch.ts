import type { Db } from './database.ts';
import { newId } from './ids.ts';

/** For a database that takes the hub back in time: it tells clients that sequence numbers may repeat. */
export async function startEpoch(db: Db): Promise<void> {
  await db
    .updateTable('hub_values')
    .set({ value: newId('ep') })
    .where('name', '=', 'epoch')
    .execute();
}
