import { operatorOf } from '../../src/hub/accounts/operator.ts';
import { orgSettings } from '../../src/hub/capabilities.ts';
import { findSetting, writeSetting } from '../../src/hub/org/settings.ts';

/** As `hub org set` does, for the settings that only the hub's operator may change. */
export function setAsOperator({ hub, owner }, key: string, value: string) {
  return writeSetting(hub, operatorOf(owner.orgId), findSetting(orgSettings, key), value);
}
