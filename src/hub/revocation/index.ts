import { deliverPurgeReceipt, listPurgeOrders } from '../../protocol/api/purges.ts';
import type { Capability } from '../core/capability.ts';
import { acceptReceipt, answerInquiry } from './purges.ts';
import { migrations } from './tables.ts';

export const revocation: Capability = {
  migrations,
  routes(api) {
    api.open(listPurgeOrders, async ({ hub, body }) => ({ orders: await answerInquiry(hub, body.inquiry) }));
    api.open(deliverPurgeReceipt, ({ hub, body }) => acceptReceipt(hub, body.receipt));
  },
};
