import { z } from 'zod';
import { endpoint, outcomeSchema } from './endpoint.ts';

export const listPurgeOrders = endpoint({
  method: 'POST',
  path: '/purges/pending',
  summary: 'The signed purge orders for the device that signed the inquiry',
  body: z.object({ inquiry: z.string() }),
  reply: z.object({ orders: z.array(z.string()) }),
  repeatable: true,
});

export const deliverPurgeReceipt = endpoint({
  method: 'POST',
  path: '/purges/receipts',
  summary: "A device's signed receipt for a purge order",
  body: z.object({ receipt: z.string() }),
  reply: outcomeSchema,
  repeatable: true,
});
