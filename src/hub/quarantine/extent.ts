import type { Expression } from 'kysely';
import type { Db } from '../db/database.ts';
import type { IncidentRow } from './tables.ts';

// Which commits an incident made. A roll-back undoes just these, and retention spares what they replaced.

interface Reach {
  projectId: string;
  /** The first sequence to look at. */
  from: number;
  /** Only commits after this time. */
  since: number;
  /** Only that machine's. */
  machine?: string;
}

/** `commits` selects the table's four columns, in order. */
async function insertCommits(tx: Db, commits: Expression<unknown>): Promise<void> {
  await tx
    .insertInto('incident_commits')
    .columns(['incident_id', 'project_id', 'sequence', 'machine'])
    .expression(commits)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

async function takeIn(
  tx: Db,
  incident: IncidentRow,
  { projectId, from, since, machine }: Reach,
): Promise<void> {
  const commits = tx
    .selectFrom('commits')
    .select((row) => [
      row.cast(row.val(incident.id), 'text').as('incident_id'),
      'project_id',
      'sequence',
      row.fn.coalesce('device_id', row.val('')).as('machine'),
    ])
    .where((row) => row.and({ project_id: projectId, user_id: incident.user_id }))
    .where('sequence', '>=', from)
    .where('created_at', '>', since)
    .where('operation', 'in', ['push', 'move', 'delete'])
    .$if(machine !== undefined, (query) => query.where('device_id', machine ? '=' : 'is', machine || null));
  await insertCommits(tx, commits);
}

/** Takes in each machine's commits to each project, from its first overwrite in the window on. */
export async function takeInRecent(
  tx: Db,
  incident: IncidentRow,
  since: number,
  onlyMachine?: string,
): Promise<void> {
  const starts = await tx
    .selectFrom('overwrites')
    .select((row) => ['project_id', 'machine', row.fn.min('sequence').as('first')])
    .where((row) => row.and({ user_id: incident.user_id, machine: onlyMachine }))
    .where('at', '>', since)
    .groupBy(['project_id', 'machine'])
    .execute();
  for (const { project_id, machine, first } of starts) {
    const last = await tx
      .selectFrom('incident_commits')
      .select('sequence')
      .where((row) => row.and({ incident_id: incident.id, project_id, machine }))
      .orderBy('sequence', 'desc')
      .limit(1)
      .executeTakeFirst();
    const from = Math.max(first, last?.sequence ?? 0);
    await takeIn(tx, incident, { projectId: project_id, from, since, machine });
  }
}

/** Takes in all of the user's commits after a time. */
export async function takeInSince(tx: Db, incident: IncidentRow, since: number): Promise<void> {
  const projects = tx.selectFrom('projects').select('id').where('org_id', '=', incident.org_id);
  for (const { id } of await projects.where('deleted_at', 'is', null).execute())
    await takeIn(tx, incident, { projectId: id, from: 0, since });
}

/** Takes in the commits of the alert that led up to a block. */
export async function takeInAlert(tx: Db, block: IncidentRow, alert: IncidentRow): Promise<void> {
  const commits = tx
    .selectFrom('incident_commits')
    .select((row) => [
      row.cast(row.val(block.id), 'text').as('incident_id'),
      'project_id',
      'sequence',
      'machine',
    ])
    .where('incident_id', '=', alert.id);
  await insertCommits(tx, commits);
}
