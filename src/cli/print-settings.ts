import type { Command } from 'commander';
import { loadCacheSettings } from '../settings/cache-settings.ts';
import { describeCacheSettings } from '../settings/describe.ts';
import { printResult } from './output.ts';

/** `run --check`: the settings that the cache would start with. It creates nothing and calls nobody. */
export function printSettings(command: Command, seedFile: string | undefined): void {
  // The installed file is read as its unit reads it, with the installer's data folder.
  const loaded = loadCacheSettings({ seedFile, orInstalled: seedFile !== undefined });
  printResult(command, describeCacheSettings(loaded), (settings) =>
    Object.entries(settings).map(([name, value]) => `${name}=${value ?? ''}`),
  );
}
