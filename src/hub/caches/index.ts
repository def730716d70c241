import type { Capability } from '../core/capability.ts';

export const caches: Capability = {};
