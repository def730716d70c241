import { existsSync, lstatSync, realpathSync } from 'node:fs';
import { copyFile, rm, symlink } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { version } from '../../base/version.ts';
import { pass, warn, type Check, type Verdict } from '../check.ts';
import { isRoot, toolOutput } from '../machine.ts';

const packageRoot = resolve(fileURLToPath(new URL('../../..', import.meta.url)));
const bins = ['office-cache', 'office-cache-doctor', 'office-cache-runner'];
const currentRelease = '/opt/office-cache/current';
const unitFile = '/etc/systemd/system/office-cache.service';

interface Layout {
  /** That of the running engine, if there is one. */
  engineVersion?: string | undefined;
  /** Whether the subject is the installed systemd unit. */
  isUnit?: boolean;
}

/** It only ever warns. */
export function installLayout({ engineVersion = version, isUnit = false }: Layout = {}): Check {
  return {
    name: 'install-layout',
    run() {
      const missing = bins
        .map((bin) => join(packageRoot, 'dist/bin', `${bin}.js`))
        .find((path) => !existsSync(path));
      if (missing) return warn(`${missing} is missing.`, 'Install office-cache again. Its data is kept.');
      if (engineVersion !== version) {
        return warn(
          `The running engine is version ${engineVersion}, and this command is ${version}.`,
          'Restart the engine.',
        );
      }
      const isArchive = packageRoot.startsWith('/opt/office-cache/');
      return ((isArchive || isUnit) && archiveFault(isUnit)) || pass(`Version ${version} in ${packageRoot}.`);
    },
  };
}

function archiveFault(isUnit: boolean): Verdict | undefined {
  if (!existsSync(currentRelease)) {
    return warn(`${currentRelease} is missing.`, 'Unpack the archive, and run: sudo ./install.sh cache');
  }
  if (realpathSync(currentRelease) !== packageRoot) {
    return warn(
      `This copy is in ${packageRoot}, and the installed one is ${currentRelease}.`,
      `Use ${currentRelease}/bin/office-cache, or upgrade with: sudo ./install.sh upgrade`,
    );
  }
  const links = bins.filter((bin) => !existsSync(`/usr/local/bin/${bin}`));
  const lacksUnit = isUnit && !lstatSync(unitFile, { throwIfNoEntry: false });
  const lost = [...links.map((bin) => `/usr/local/bin/${bin}`), ...(lacksUnit ? [unitFile] : [])].join(', ');
  if (!lost) return undefined;
  const apply = async (): Promise<void> => {
    for (const bin of links) {
      await rm(`/usr/local/bin/${bin}`, { force: true }); // A link that leads nowhere.
      await symlink(`${currentRelease}/bin/${bin}`, `/usr/local/bin/${bin}`);
    }
    if (!lacksUnit) return;
    await copyFile(`${currentRelease}/systemd/office-cache.service`, unitFile);
    await toolOutput(['systemctl', 'daemon-reload']);
    await toolOutput(['systemctl', 'enable', 'office-cache']);
  };
  return warn(
    `Missing: ${lost}.`,
    `sudo ${currentRelease}/bin/office-cache-doctor --repair`,
    isRoot() ? { action: `Install ${lost} again`, apply } : undefined,
  );
}
