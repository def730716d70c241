import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { run, runNpm } from './processes.js';
import { pinnedNode } from './runtime.js';

/**
 * Puts `bin/node` and its licence in `folder`. This is the Node project's own Linux build, as npm's `node` package
 * carries it. Unlike a distribution's or conda's, it runs from any folder and needs no libraries beside it.
 */
export async function fetchOfficialNode(cpu: string, folder: string): Promise<void> {
  const download = mkdtempSync(join(tmpdir(), 'office-cache-node-'));
  try {
    const name = `node-linux-${cpu}`;
    await runNpm(process.execPath, download, [
      'pack',
      `${name}@${pinnedNode}`,
      '--prefer-offline',
      '--loglevel=error',
    ]);
    mkdirSync(folder, { recursive: true });
    const tarball = join(download, `${name}-${pinnedNode}.tgz`);
    await run('tar', [
      '-xzf',
      tarball,
      '-C',
      folder,
      '--strip-components=1',
      'package/bin/node',
      'package/LICENSE',
    ]);
  } finally {
    rmSync(download, { recursive: true, force: true });
  }
}
