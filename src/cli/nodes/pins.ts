import type { Command } from 'commander';
import * as endpoints from '../../protocol/api/caches.ts';
import { printResult } from '../output.ts';
import { signedInHub } from '../signed-in.ts';

function withPlaceFlags(command: Command): Command {
  return command
    .requiredOption('--project <project>', 'the project')
    .option('--path <folder>', 'one folder of it, in place of the whole');
}

export function definePins(nodes: Command): void {
  withPlaceFlags(nodes.command('pin <name>'))
    .description('Keep a project on a cache, fetching new commits before anyone asks')
    .action(async (node: string, body: endpoints.PinPlace, command: Command) => {
      const result = await (await signedInHub()).call(endpoints.pinOnNode, { params: { node }, body });
      printResult(command, result, ({ changed }) =>
        changed
          ? `Pinned on ${node}. Follow it with office-cache nodes pins.`
          : `That was already pinned on ${node}.`,
      );
    });

  withPlaceFlags(nodes.command('unpin <name>'))
    .description('Let a cache evict a project again')
    .action(async (node: string, body: endpoints.PinPlace, command: Command) => {
      const result = await (await signedInHub()).call(endpoints.unpinOnNode, { params: { node }, body });
      printResult(command, result, ({ changed }) =>
        changed ? `Unpinned from ${node}.` : `That is not pinned on ${node}. See office-cache nodes pins.`,
      );
    });
}
