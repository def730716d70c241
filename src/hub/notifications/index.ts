import { dayMs } from '../../base/clock.ts';
import * as endpoints from '../../protocol/api/notifications.ts';
import type { Capability } from '../core/capability.ts';
import { deliverMail } from './deliver.ts';
import { dropOldNotifications, listInbox, listMuted, markRead, setMuted } from './inbox.ts';
import { notificationPages } from './pages.tsx';
import { migrations } from './tables.ts';

export const notifications: Capability = {
  migrations,
  chores: [deliverMail, { name: 'drop-old-notifications', everyMs: dayMs, run: dropOldNotifications }],
  pages: notificationPages,
  routes(api) {
    api.signedIn(endpoints.getInbox, ({ hub, caller, query }) => listInbox(hub, caller, query.cursor));
    api.signedIn(endpoints.markRead, ({ hub, caller, body }) => markRead(hub, caller, body.id));
    api.signedIn(endpoints.getMuted, async ({ hub, caller }) => ({ muted: await listMuted(hub, caller) }));
    api.signedIn(endpoints.setMuted, async ({ hub, caller, body }) => {
      await setMuted(hub, caller, body.muted);
      return { muted: await listMuted(hub, caller) };
    });
  },
};
