import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from './scratch.ts';

/** Well-formed, but known to no hub. */
export const enrollment = {
  SERVICE_HUB_URL: 'https://hub.example.com',
  SERVICE_NODE_CREDENTIAL: 'ocnode_Zq3-Xw8_kT1vB6nM0pL5sD9fG2hJ7cR4yU8iO1aE-_w',
  SERVICE_HUB_KEY: `12D3KooW${'Ab3'.repeat(14)}Cd`,
};

export const seedText = (settings: Record<string, string>) =>
  Object.entries(settings)
    .map(([name, value]) => `${name}=${value}\n`)
    .join('');

/** Saves a seed.env in a folder of its own, and gives its path. */
export function saveSeed(content: string | Uint8Array) {
  const path = join(scratchFolder(), 'seed.env');
  writeFileSync(path, content);
  return path;
}
