import type { Command } from 'commander';
import { formatBytes } from '../base/format.ts';
import * as endpoints from '../protocol/api/caches.ts';
import { defineEnrollment } from './nodes/enroll.ts';
import { definePins } from './nodes/pins.ts';
import { printResult, table } from './output.ts';
import { signedInHub } from './signed-in.ts';

export function define(nodes: Command): void {
  nodes
    .command('list')
    .description('List the caches, with the bytes that each has served this week')
    .action(async (_flags: object, command: Command) => {
      printResult(command, await (await signedInHub()).call(endpoints.listNodes), (rows) =>
        table(
          rows,
          {
            NAME: (node) => node.name,
            SITE: (node) => node.site,
            STATE: (node) => node.state.replace('_', ' '),
            'SERVED THIS WEEK': (node) => formatBytes(node.bytesServedThisWeek),
            'FROM THE HUB': (node) => formatBytes(node.bytesFromHubThisWeek),
            'LAST ANNOUNCE': (node) => node.lastAnnounceAt ?? 'never',
            KEY: (node) => node.fingerprint,
          },
          'No caches yet. Add one with office-cache nodes enroll NAME --out seed.env.',
        ),
      );
    });
  defineEnrollment(nodes);
  definePins(nodes);
}
