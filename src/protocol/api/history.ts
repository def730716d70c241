import { z } from 'zod';

/** What made a commit. */
export const operationSchema = z.enum(['push', 'move', 'delete', 'restore', 'revert', 'roll-back']);
export type Operation = z.infer<typeof operationSchema>;
