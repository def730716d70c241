import { dayMs } from '../../base/clock.ts';
import { inBatches } from '../../base/lists.ts';
import type { Db } from '../db/database.ts';
import { rowsPerStatement } from '../files/state.ts';
import type { Overwrite } from './overwrites.ts';
import { isFull, type Watched } from './watched.ts';

// A release lets the refused push through, however large, and nothing else: other content counts as ever.

const excusedForMs = 7 * dayMs;

export async function noteRefused(tx: Db, push: Watched, overwrites: Overwrite[]): Promise<void> {
  const user_id = push.actor.userId;
  const common = { user_id, project_id: push.project.id, continues: Number(isFull(push)) };
  for (const batch of inBatches(overwrites, rowsPerStatement)) {
    await tx
      .insertInto('excused_overwrites')
      .values(batch.map(({ path, root }) => ({ ...common, path, root })))
      .onConflict((conflict) =>
        conflict.columns(['user_id', 'project_id', 'path']).doUpdateSet((row) => ({
          root: row.ref('excluded.root'),
          until: null,
          continues: common.continues,
        })),
      )
      .execute();
  }
}

/** Starts the user's count again, and excuses what their block refused. */
export async function startAfresh(tx: Db, userId: string, now: number): Promise<void> {
  for (const table of ['overwrites', 'unpaired_deletions', 'excused_pushes'] as const)
    await tx.deleteFrom(table).where('user_id', '=', userId).execute();
  await tx
    .updateTable('excused_overwrites')
    .set({ until: now + excusedForMs })
    .where('user_id', '=', userId)
    .execute();
}

/** Uses up the excuses that fit a push, and gives the overwrites that have none. */
export async function withoutExcused(tx: Db, push: Watched, overwrites: Overwrite[]): Promise<Overwrite[]> {
  const { actor, machine, project, now, since } = push;
  const key = { user_id: actor.userId, project_id: project.id };
  const underWay = await tx
    .deleteFrom('excused_pushes')
    .where((row) => row.and({ ...key, machine }))
    .returning('until')
    .executeTakeFirst();
  const isUnderWay = underWay !== undefined && underWay.until > now;

  const excuses = tx
    .selectFrom('excused_overwrites')
    .select(['path', 'root', 'continues'])
    .where((row) => row.and(key))
    .where('until', '>', now);
  const roots = new Map(overwrites.map(({ path, root }) => [path, root]));
  const excused = new Set<string>();
  let continues = isUnderWay;
  for (const batch of inBatches([...roots.keys()], rowsPerStatement)) {
    const rows = await excuses.where('path', 'in', batch).execute();
    const fitting = rows.filter(({ path, root }) => roots.get(path) === root);
    if (fitting.length === 0) continue;
    const paths = fitting.map(({ path }) => path);
    await tx
      .deleteFrom('excused_overwrites')
      .where((row) => row.and(key))
      .where('path', 'in', paths)
      .execute();
    for (const path of paths) excused.add(path);
    continues ||= fitting.some((excuse) => excuse.continues === 1);
  }
  if (continues && isFull(push)) {
    const windowMs = now - since;
    await tx
      .insertInto('excused_pushes')
      .values({ ...key, machine, until: now + windowMs })
      .execute();
  }
  return isUnderWay ? [] : overwrites.filter(({ path }) => !excused.has(path));
}
