import { z } from 'zod';

export const notificationKindSchema = z.enum([
  'weekly-report',
  'cache-outage',
  'cache-recovery',
  'cache-approval',
  'project-storage',
  'quarantine',
  'unlock-request',
  'webhook-disabled',
]);
export type NotificationKind = z.infer<typeof notificationKindSchema>;
