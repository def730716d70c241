import type { Command } from 'commander';
import { printJson, wantsJson } from './output.ts';
import { printSettings } from './print-settings.ts';

export function define(command: Command): void {
  command
    .option('--seed-file <file>', 'the settings (default: ./seed.env if it is there); the environment wins')
    .option('--check', 'check and print the settings, and do not start')
    .action(async ({ seedFile, check }: { seedFile?: string; check?: boolean }) => {
      if (check) return printSettings(command, seedFile);
      widenThreadPool();
      const { runCache } = await import('../cache/run.ts');
      await runCache(seedFile, (where) => wantsJson(command) && printJson(where));
    });
}

/**
 * Each call that waits for a sleeping disk holds one of Node's four threads, which signatures and name lookups
 * need too. Node reads this when the pool is first used, and on Windows only from the environment it started with.
 */
function widenThreadPool(): void {
  if (process.platform !== 'win32') process.env.UV_THREADPOOL_SIZE ??= '12';
}
