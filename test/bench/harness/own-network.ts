import { execFileSync, spawnSync } from 'node:child_process';
import { networkInterfaces } from 'node:os';

const marker = 'OFFICE_CACHE_OWN_NETWORK';

/** Runs this script again in a new network namespace that has only loopback, at MTU 1500. Returns only there. */
export function enterOwnNetwork() {
  if (!process.env[marker]) {
    const asRoot = process.getuid?.() === 0 ? [] : ['--map-root-user'];
    const { status, error } = spawnSync('unshare', [...asRoot, '--net', '--', ...process.argv], {
      stdio: 'inherit',
      env: { ...process.env, [marker]: 'yes' },
    });
    if (error) console.error('This needs Linux and its unshare command.');
    process.exit(status ?? 1);
  }
  if (Object.keys(networkInterfaces()).length > 0)
    throw new Error('This runs only in a namespace that it made.');
  execFileSync('ip', ['link', 'set', 'lo', 'up', 'mtu', '1500']);
}
