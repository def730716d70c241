import type { OrgSetting } from '../accounts/org-settings.ts';
import type { Pages } from '../dashboard/pages.ts';
import type { Migrations } from '../db/database.ts';
import type { Api } from './api.ts';
import type { Chore } from './background.ts';

/** What one folder of the hub adds to the whole. */
export interface Capability {
  migrations?: Migrations;
  orgSettings?: OrgSetting<unknown>[];
  chores?: Chore[];
  routes?: (api: Api) => void;
  pages?: (pages: Pages) => void;
}
