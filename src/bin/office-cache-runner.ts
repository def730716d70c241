#!/usr/bin/env node
// The entry for Docker and systemd. It becomes the engine beside it, so signals and the exit code are the engine's.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { launch } from './launch.ts';

const engineMissingExitCode = 127;
const engine = fileURLToPath(new URL('office-cache.js', import.meta.url));

launch(async (args) => {
  if (!existsSync(engine)) {
    const error = `The engine is missing: there is no ${engine}. Install office-cache again.`;
    if (args.includes('--json')) console.log(JSON.stringify({ code: 'failed', error }));
    else console.error(error);
    process.exitCode = engineMissingExitCode;
    return;
  }
  const [first = '-'] = args;
  const runsCache = first.startsWith('-') && !['--version', '-V'].includes(first);
  const engineArgs = [...process.execArgv, engine, ...(runsCache ? ['run', ...args] : args)];
  if (process.execve && process.platform !== 'win32')
    process.execve(process.execPath, [process.execPath, ...engineArgs], process.env);

  // Windows cannot replace a process. Its console sends Ctrl-C to the engine too.
  process.on('SIGINT', () => {});
  const [code] = (await once(spawn(process.execPath, engineArgs, { stdio: 'inherit' }), 'exit')) as [
    number | null,
  ];
  process.exitCode = code === null ? 1 : code;
});
