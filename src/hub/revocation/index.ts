import type { Capability } from '../core/capability.ts';

export const revocation: Capability = {};
