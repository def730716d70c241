import { Command } from 'commander';
import { version } from '../base/version.ts';
import { groups } from './groups.ts';
import { runProgram } from './program.ts';

/** The `office-cache` command. */
export async function main(args: string[]): Promise<void> {
  const program = new Command('office-cache')
    .description("A large file crosses the office's internet line once.")
    .version(version);
  const words = args.filter((arg) => !arg.startsWith('-'));
  const typed = words[0] === 'help' ? words[1] : words[0];
  for (const [name, group] of Object.entries(groups)) {
    const command = program.command(name).description(group.summary);
    if (name === typed) await (await group.load()).define(command);
  }
  await runProgram(program, args);
}
