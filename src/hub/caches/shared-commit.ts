import type { Hub } from '../core/hub.ts';
import type { Db } from '../db/database.ts';

interface Batch {
  works: ((tx: Db) => Promise<unknown>)[];
  results: Promise<unknown[]>;
}

const maxWorksPerCommit = 100;
const openBatches = new WeakMap<Hub, Batch>();

/**
 * Runs `work` in a transaction, without the organization's lock. SQLite stops the process for each flush, so
 * work that arrives together shares one commit there, and fails together: `work` must not throw refusals.
 * PostgreSQL groups its flushes itself.
 */
export async function inSharedCommit<T>(hub: Hub, work: (tx: Db) => Promise<T>): Promise<T> {
  if (hub.settings.databaseUrl) return hub.db.transaction().execute(work);
  const open = openBatches.get(hub);
  const batch = open && open.works.length < maxWorksPerCommit ? open : openBatch(hub);
  const index = batch.works.push(work) - 1;
  return (await batch.results)[index] as T;
}

function openBatch(hub: Hub): Batch {
  const works: Batch['works'] = [];
  const results = new Promise((resolve) => setImmediate(resolve)).then(() => {
    if (openBatches.get(hub)?.works === works) openBatches.delete(hub);
    return hub.db.transaction().execute(async (tx) => {
      const values = [];
      for (const work of works) values.push(await work(tx));
      return values;
    });
  });
  openBatches.set(hub, { works, results });
  return { works, results };
}
