import type { Capability } from '../core/capability.ts';
import { migrations } from './tables.ts';

export const revocation: Capability = { migrations };
