import { z } from 'zod';
import { isoTimeSchema, peerIdSchema } from '../fields.ts';
import { endpoint } from './endpoint.ts';

export const getHealth = endpoint({
  method: 'GET',
  path: '/health',
  summary: 'Whether the hub is up',
  reply: z.object({
    status: z.literal('ok'),
    version: z.string(),
    time: isoTimeSchema,
    hubKey: peerIdSchema,
  }),
});

export const getDeepHealth = endpoint({
  method: 'GET',
  path: '/health/deep',
  summary:
    "Whether the hub's database, block storage, clock and workers are well. Read `status`: the reply is 200 either way",
  reply: z.object({
    status: z.enum(['ok', 'degraded']),
    checks: z.array(z.object({ name: z.string(), ok: z.boolean(), detail: z.string() })),
  }),
});
