import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Access } from '../protocol/grant.ts';
import { Refusal } from '../protocol/refusal.ts';
import type { Environment } from '../settings/sources.ts';
import { credentialOf, openAccount } from './account/account.ts';
import { loadSettings } from './account/home.ts';
import { registerFolder } from './account/register.ts';
import { openFolder, readBinding, type Folder } from './folder/folder.ts';
import { Line } from './line/line.ts';
import { applyPurges, type PurgeWatch } from './purge/orders.ts';
import type { Watch } from './report.ts';

export interface FolderOptions extends Watch, PurgeWatch {
  folder: string;
  /** A name or an id. It may be left out once the folder has been pushed or pulled. */
  project?: string;
  /** The settings. Default: `process.env`. */
  env?: Environment;
}

/** Runs `work` with the folder locked and bound, a line to its project open, and any purge order carried out. */
export async function inFolder<T>(
  options: FolderOptions,
  access: Access,
  work: (folder: Folder, line: Line) => Promise<T>,
): Promise<T> {
  const settings = loadSettings(options.env);
  const credential = await credentialOf(settings);
  const root = resolve(options.folder);
  const bound = await readBinding(root);
  const project =
    options.project === undefined || options.project === bound?.projectName
      ? bound?.projectId
      : options.project;
  if (!project)
    throw new Refusal('usage_error', `${root} belongs to no project yet. Name one with --project.`);
  if (bound) await registerFolder(settings.home, realpathSync(root), bound); // It may have been moved.

  async function openLine(nameOrId: string): Promise<Line> {
    const account = await openAccount(settings, credential);
    if (bound && (bound.hubKey !== account.hubKey || bound.orgId !== account.org.id)) {
      throw new Refusal(
        'not_a_member',
        `${root} belongs to "${bound.projectName}" of another hub or organization. Sign in there, or use another folder.`,
      );
    }
    return Line.open(account, nameOrId, access, options.signal);
  }

  const purged = applyPurges(settings.home, credential.hubUrl, options);
  const opened = openLine(project);
  await Promise.allSettled([purged, opened]);
  await using line = await opened;
  await purged;
  const { hubKey, org } = line.account;
  const binding = { hubKey, orgId: org.id, projectId: line.project.id, projectName: line.project.name };
  using folder = await openFolder(root, binding, settings.home);
  await registerFolder(settings.home, folder.root, binding);
  return await work(folder, line);
}
