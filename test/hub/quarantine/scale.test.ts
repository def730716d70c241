import { sql, type CompiledQuery } from 'kysely';
import { expect, test } from 'vitest';
import { hourMs } from '../../../src/base/clock.ts';
import { tidyQuarantine } from '../../../src/hub/quarantine/tidy.ts';
import { unpairedAlike, unpairedBeside, unpairedNamesakes } from '../../../src/hub/quarantine/unpaired.ts';
import type { Watched } from '../../../src/hub/quarantine/watched.ts';
import { manyFiles, neverAborted, startProject } from '../../support/project.ts';

test.skipIf(process.env.TEST_DATABASE_URL)(
  "SQLite looks up an addition's earlier deletions, and does not read all of the user's",
  async () => {
    const { rig, id } = await startProject();
    const { db } = rig.hub;
    const queries: CompiledQuery[] = [];
    const watched = db.withPlugin({
      transformQuery({ node, queryId }) {
        queries.push(db.getExecutor().compileQuery(node, queryId));
        return node;
      },
      transformResult: async ({ result }) => result,
    });
    const push = { actor: rig.owner.actor, project: { id }, since: 0 } as Watched;
    for (const lookUp of [unpairedAlike, unpairedNamesakes, unpairedBeside])
      await lookUp(watched, push, [{ path: 'a.psd', root: 'content' }], new Set());
    const firstColumns = [];
    for (const query of queries) {
      const { rows } = await sql.raw(`explain query plan ${query.sql.replaceAll('?', '1')}`).execute(db);
      firstColumns.push(/\((\w+)=/.exec(JSON.stringify(rows))?.[1]);
    }
    expect(firstColumns).toEqual(['root', 'stem', 'folder']);
  },
);

test('the notes of a large delete are forgotten in steps, and those in the window stay', async () => {
  const { rig, put } = await startProject();
  const noted = async () => (await rig.hub.db.selectFrom('unpaired_deletions').select('at').execute()).length;
  await put({ ...manyFiles('big', 2500), late: 'one' });
  await put(manyFiles('big', 2500, null));
  await rig.clock.advance(hourMs);
  await put({ late: null });
  let looks = 0;
  const abortedSoon = {
    get aborted() {
      return (looks += 1) > 2;
    },
  };
  await tidyQuarantine.run(rig.hub, abortedSoon as AbortSignal);
  expect(await noted()).toBeGreaterThan(1);
  await tidyQuarantine.run(rig.hub, neverAborted);
  expect(await noted()).toBe(1);
});
