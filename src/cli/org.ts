import type { Command } from 'commander';
import { listOrgSettings, setOrgSetting } from '../protocol/api/org.ts';
import { defineOrgCommands } from './org-commands.ts';
import { signedInHub } from './signed-in.ts';

export function define(command: Command): void {
  defineOrgCommands(command, {
    list: async () => (await (await signedInHub()).call(listOrgSettings)).settings,
    change: async (key, value) =>
      (await signedInHub()).call(setOrgSetting, { params: { key }, body: { value } }),
  });
}
