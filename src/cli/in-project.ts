import type { Command } from 'commander';
import { z } from 'zod';
import type { HubClient } from '../hub-client/hub-client.ts';
import type { Paged } from '../protocol/api/history.ts';
import { listProjects } from '../protocol/api/projects.ts';
import { Refusal } from '../protocol/refusal.ts';
import { parsedBy } from './option-values.ts';
import { signedInHub } from './signed-in.ts';

/** A subcommand that works on one project. */
export function projectCommand(parent: Command, usage: string, description: string): Command {
  return parent
    .command(usage)
    .description(description)
    .option('-p, --project <name>', 'the project; needed if you have more than one');
}

/** The hub, and the project that is `named`, or given with `--project`, or the user's only one. */
export async function inProject(
  command: Command,
  named?: string,
): Promise<{ hub: HubClient; params: { project: string } }> {
  const hub = await signedInHub();
  const project = named ?? command.opts<{ project?: string }>().project ?? (await onlyProject(hub));
  if (project.trim() === '')
    throw new Refusal('usage_error', 'The name of the project is empty. Give one with --project.');
  return { hub, params: { project } };
}

async function onlyProject(hub: HubClient): Promise<string> {
  const [only, ...others] = await hub.call(listProjects);
  if (only && others.length === 0) return only.name;
  throw new Refusal('usage_error', 'Name the project with --project. See office-cache project list.');
}

export const parseCount = parsedBy(
  z
    .string()
    .regex(/^[1-9]\d{0,14}$/, 'It must be a whole number above 0')
    .transform(Number),
);

/** The items of every page, up to `limit`. */
export async function readPages<Item>(
  read: (after: string | undefined) => Promise<Paged<Item>>,
  limit = Infinity,
): Promise<Item[]> {
  const items: Item[] = [];
  for (let after: string | undefined; ;) {
    const page = await read(after);
    items.push(...page.items);
    if (page.next === null || items.length >= limit) return items.slice(0, limit);
    after = page.next;
  }
}
