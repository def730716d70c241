import { inBatches } from '../../base/lists.ts';
import type { Db } from '../db/database.ts';
import { rowsPerStatement } from '../files/state.ts';
import type { Overwrite } from './overwrites.ts';
import type { Watched } from './watched.ts';

export async function recordOverwrites(tx: Db, push: Watched, overwrites: Overwrite[]): Promise<void> {
  const { actor, machine, project, now, since } = push;
  const common = { user_id: actor.userId, machine, project_id: project.id, at: now, dismissed: 0 };
  await tx.deleteFrom('overwrites').where('user_id', '=', actor.userId).where('at', '<=', since).execute();
  for (const batch of inBatches(overwrites, rowsPerStatement)) {
    await tx
      .insertInto('overwrites')
      .values(batch.map(({ path, sequence }) => ({ ...common, path, sequence })))
      .onConflict((conflict) =>
        conflict.columns(['user_id', 'machine', 'project_id', 'path']).doUpdateSet({ at: now, dismissed: 0 }),
      )
      .execute();
  }
}

/** The distinct entries that the user overwrote in the window, narrowed to a machine or to those not dismissed. */
export async function countOverwrites(
  db: Db,
  userId: string,
  since: number,
  match: { machine?: string; dismissed?: 0 } = {},
): Promise<number> {
  const entries = db
    .selectFrom('overwrites')
    .select(['project_id', 'path'])
    .distinct()
    .where((row) => row.and({ user_id: userId, ...match }))
    .where('at', '>', since);
  const { count } = await db
    .selectFrom(entries.as('entries'))
    .select((row) => row.fn.countAll<number>().as('count'))
    .executeTakeFirstOrThrow();
  return count;
}
