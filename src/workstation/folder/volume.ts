import { dirname } from 'node:path';
import { lstatIfAllowed } from './tree.ts';

/** Whether a volume is mounted at this very location. A link to one is not. */
export function isMounted(location: string): boolean {
  const device = lstatIfAllowed(location)?.dev;
  const parent = dirname(location);
  return device !== undefined && (parent === location || device !== lstatIfAllowed(parent)?.dev);
}

/** Where the volume that holds a location is mounted, or `undefined` if nothing is there. */
export function volumeOf(location: string): string | undefined {
  if (!lstatIfAllowed(location)) return undefined;
  return isMounted(location) ? location : volumeOf(dirname(location));
}
