import type { Command } from 'commander';
import { describeCache } from '../cache/describe.ts';
import { printResult } from './output.ts';
import { askStatus, onRunningCache } from './running-cache.ts';

export function define(command: Command): void {
  onRunningCache(command, async (dataDir) => printResult(command, await askStatus(dataDir), describeCache));
}
