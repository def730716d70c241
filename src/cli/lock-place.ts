import { existsSync, realpathSync } from 'node:fs';
import { dirname, isAbsolute, relative, resolve, sep } from 'node:path';
import type { Command } from 'commander';
import type { HubClient } from '../hub-client/hub-client.ts';
import { typedPathSchema } from '../protocol/api/history.ts';
import type { Lock } from '../protocol/api/locks.ts';
import { Refusal } from '../protocol/refusal.ts';
import { readBinding } from '../workstation/folder/folder.ts';
import { inProject } from './in-project.ts';

export interface Place {
  hub: HubClient;
  params: { project: string };
  path: string;
  /** Whether it is in a project's folder on this machine, and something is there. */
  isLocal: boolean;
}

/** A path inside a project's folder is taken as on the disk. Any other, or with `--project`, from the project's top. */
export async function findPlace(command: Command, typed: string): Promise<Place> {
  const location = resolve(realpathSync('.'), typed);
  for (
    let root = location;
    command.opts().project === undefined && root !== dirname(root);
    root = dirname(root)
  ) {
    const binding = existsSync(resolve(root, '.office-cache')) ? await readBinding(root) : undefined;
    if (!binding) continue;
    const path = relative(root, location).replaceAll(sep, '/').normalize('NFC');
    return { ...(await inProject(command, binding.projectId)), path, isLocal: existsSync(location) };
  }
  const parsed = typedPathSchema.safeParse(typed);
  if (!parsed.success || typed === '' || (isAbsolute(typed) && typed !== '/' && existsSync(typed)))
    throw new Refusal(
      'usage_error',
      `"${typed}" is no path in a project. Give it from the top, or "/" for all of it.`,
    );
  return { ...(await inProject(command)), path: parsed.data, isLocal: false };
}

export const shownPath = ({ path }: Pick<Lock, 'path'>): string => path || '/';
