import { statSync } from 'node:fs';
import { dirname } from 'node:path';

function deviceOf(path: string): number | undefined {
  try {
    return statSync(path).dev;
  } catch {
    return undefined;
  }
}

/** Where the volume that holds `path` is mounted, or `undefined` if there is no such path. */
export function volumeOf(path: string): string | undefined {
  const device = deviceOf(path);
  if (device === undefined) return undefined;
  let top = path;
  while (dirname(top) !== top && deviceOf(dirname(top)) === device) top = dirname(top);
  return top;
}

export function isMounted(volume: string): boolean {
  return volumeOf(volume) === volume;
}
