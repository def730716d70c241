import type { Capability } from '../core/capability.ts';
import { nodeRoutes } from './node-routes.ts';
import { adminRoutes } from './routes.ts';
import { approveNodes, outageAlertHours, seedNodes, timeZone } from './settings.ts';
import { migrations } from './tables.ts';

export const caches: Capability = {
  migrations,
  orgSettings: [approveNodes, timeZone, outageAlertHours, seedNodes],
  routes(api) {
    nodeRoutes(api);
    adminRoutes(api);
  },
};
