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
