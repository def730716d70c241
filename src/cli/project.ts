import type { Command } from 'commander';
import { createProject, listProjects } from '../protocol/api/projects.ts';
import { printResult, table } from './output.ts';
import { signedInHub } from './signed-in.ts';

export function define(project: Command): void {
  project
    .command('create <name>')
    .description('Create a project')
    .action(async (name: string, _options: object, command: Command) => {
      const created = await (await signedInHub()).call(createProject, { body: { name } });
      printResult(command, created, () => `Created the project ${created.name}.`);
    });
  project
    .command('list')
    .description('List the projects that you can read')
    .action(async (_options: object, command: Command) => {
      printResult(command, await (await signedInHub()).call(listProjects), (rows) =>
        table(rows, { NAME: (row) => row.name, ACCESS: (row) => row.access }, 'No projects yet.'),
      );
    });
}
