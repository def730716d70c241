import type { Capability } from '../core/capability.ts';

export const grants: Capability = {};
