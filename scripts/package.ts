// Makes the archive for Linux machines: the built product, its packages, its own Node, the units and install.sh.
import { createHash, hash } from 'node:crypto';
import {
  cpSync,
  createReadStream,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Command, Option } from 'commander';
import { fetchOfficialNode } from './official-node.ts';
import { root, run, runNpm, StepFailure } from './processes.js';

const shipped = ['package.json', 'package-lock.json', 'seed.env.example', 'dist', 'docs', 'systemd'];
const { version, bin } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')) as {
  version: string;
  bin: Record<string, string>;
};

async function makeArchive(cpu: string, outFolder: string): Promise<string> {
  const name = `office-cache-${version}-linux-${cpu}`;
  const archive = join(outFolder, `${name}.tar.gz`);
  const scratch = mkdtempSync(join(tmpdir(), 'office-cache-package-'));
  try {
    await assemble(cpu, join(scratch, name));
    mkdirSync(outFolder, { recursive: true });
    await run('tar', ['-czf', archive, '-C', scratch, name]);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  const digest = createHash('sha256');
  await pipeline(createReadStream(archive), digest);
  writeFileSync(`${archive}.sha256`, `${digest.digest('hex')}  ${name}.tar.gz\n`);
  return archive;
}

async function assemble(cpu: string, folder: string): Promise<void> {
  for (const path of shipped) cpSync(join(root, path), join(folder, path), { recursive: true });
  cpSync(join(root, 'systemd', 'install.sh'), join(folder, 'install.sh'));
  rmSync(join(folder, 'systemd', 'install.sh'));

  mkdirSync(join(folder, 'bin'));
  for (const [name, script] of Object.entries(bin)) {
    writeFileSync(join(folder, 'bin', name), launcher(script), { mode: 0o755 });
  }
  const target = ['--os=linux', `--cpu=${cpu}`, '--libc=glibc'];
  await runNpm(process.execPath, folder, [
    'ci',
    '--omit=dev',
    '--ignore-scripts',
    '--prefer-offline',
    ...target,
  ]);
  await fetchOfficialNode(cpu, join(folder, 'node'));
  const checksums = checksumsOf(folder);
  writeFileSync(join(folder, 'files.sha256'), checksums);
  // The suffix tells two builds of one version apart, so that the later is installed as an upgrade.
  const release = `${version}-${hash('sha256', checksums).slice(0, 8)}`;
  writeFileSync(join(folder, 'release.env'), `RELEASE=${release}\nRELEASE_CPU=${cpu}\n`);
}

/** In the form of `sha256sum`. The installer and the doctor find a damaged release by it. */
function checksumsOf(folder: string): string {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  return files
    .sort()
    .map((file) => `${hash('sha256', readFileSync(file))}  ${relative(folder, file)}\n`)
    .join('');
}

function launcher(script: string): string {
  return `#!/bin/sh\nself=$(readlink -f "$0")\nexec "\${self%/bin/*}/node/bin/node" "\${self%/bin/*}/${script}" "$@"\n`;
}

const { cpu, out } = new Command('npm run package --')
  .addOption(
    new Option('--cpu <cpu>', "the target machine's CPU").choices(['x64', 'arm64']).default(process.arch),
  )
  .option('--out <folder>', 'where to put the archive', join(root, 'release'))
  .parse()
  .opts<{ cpu: string; out: string }>();

try {
  console.log(await makeArchive(cpu, resolve(out)));
} catch (error) {
  if (!(error instanceof StepFailure)) throw error;
  console.error(error.message || 'The archive was not made. The cause is above.');
  process.exitCode = error.exitCode;
}
