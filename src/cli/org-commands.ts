import type { Command } from 'commander';
import type { SettingChange, SettingState } from '../protocol/api/org.ts';
import { Refusal } from '../protocol/refusal.ts';
import { printResult, table } from './output.ts';

/** Reaches the settings through the API for `org`, and in the hub's storage for `hub org`. */
export interface OrgSettingsAccess {
  list: () => Promise<SettingState[]>;
  /** Blank text restores the default. */
  change: (key: string, text: string) => Promise<SettingChange>;
}

export function defineOrgCommands(command: Command, settings: OrgSettingsAccess): void {
  command
    .command('show')
    .description('Show each value in force, and where it comes from')
    .argument('[key]', 'one setting')
    .action(async (key: string | undefined) => {
      const all = await settings.list();
      if (key === undefined) return printResult(command, all, settingsTable);
      const one = all.find((setting) => setting.key === key);
      if (!one) throw new Refusal('not_found', `There is no setting "${key}". Leave it out to see them all.`);
      printResult(command, one, () => settingsTable([one]));
    });

  command
    .command('set')
    .description('Change a setting. Switches take true or false')
    .argument('<key>')
    .argument('<value>')
    .action(async (key: string, value: string) =>
      printResult(command, await settings.change(key, value), describeChange),
    );

  command
    .command('unset')
    .description("Restore a setting's default")
    .argument('<key>')
    .action(async (key: string) => printResult(command, await settings.change(key, ''), describeChange));
}

function originOf({ origin, inheritedFrom }: SettingState): string {
  return inheritedFrom ? `${origin}: ${inheritedFrom}` : origin;
}

function settingsTable(settings: SettingState[]): string[] {
  return table(
    settings,
    {
      KEY: (setting) => setting.key,
      VALUE: (setting) => String(setting.value ?? '-'),
      ORIGIN: originOf,
      'SET BY': (setting) => setting.setBy,
      MEANING: (setting) => setting.description,
    },
    'This hub has no settings.',
  );
}

function describeChange(change: SettingChange): string {
  return `${change.key} ${change.changed ? 'is now' : 'was already'} ${change.value ?? 'blank'} (${originOf(change)}).`;
}
