import { Refusal } from '../../protocol/refusal.ts';
import type { Db, Tables } from '../db/database.ts';

/** The commit with that sequence number, or else the latest of that name. */
export async function requireCommit(
  db: Db,
  project: Tables['projects'],
  numberOrName: string,
): Promise<Tables['commits']> {
  const commits = db.selectFrom('commits').selectAll().where('project_id', '=', project.id);
  const numbered = /^\d{1,15}$/.test(numberOrName)
    ? await commits.where('sequence', '=', Number(numberOrName)).executeTakeFirst()
    : undefined;
  const commit =
    numbered ??
    (await commits
      .where('name', 'is not', null)
      .where('name', '=', numberOrName.trim())
      .orderBy('sequence', 'desc')
      .limit(1)
      .executeTakeFirst());
  if (commit) return commit;
  throw new Refusal(
    'entry_not_found',
    `"${project.name}" has no commit "${numberOrName}". See office-cache history list.`,
  );
}

/** The sequence of a commit all of whose files are still kept. */
export async function requireWholeCommit(
  db: Db,
  project: Tables['projects'],
  numberOrName: string,
): Promise<number> {
  const { sequence, name } = await requireCommit(db, project, numberOrName);
  if (name !== null || sequence >= project.whole_from) return sequence;
  throw new Refusal(
    'entry_deleted',
    `Versions that commit ${sequence} needs have expired. Choose a named commit, or one from ${project.whole_from} on.`,
  );
}

/** Reads the commits that made a page of versions, and gives the way to look each up. */
export async function readCommits(
  db: Db,
  projectId: string,
  versions: readonly { version: number }[],
): Promise<(made: { version: number }) => Tables['commits']> {
  const sequences = [0, ...new Set(versions.map(({ version }) => version))];
  const rows = await db
    .selectFrom('commits')
    .selectAll()
    .where('project_id', '=', projectId)
    .where('sequence', 'in', sequences)
    .execute();
  const commits = new Map(rows.map((row) => [row.sequence, row]));
  return ({ version }) => {
    const commit = commits.get(version);
    if (!commit) throw new Refusal('project_deleted', 'The project was deleted.');
    return commit;
  };
}
