import type { Capability } from '../core/capability.ts';
import { routes } from './routes.ts';

export const history: Capability = { routes };
