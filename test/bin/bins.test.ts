import { spawnSync } from 'node:child_process';
import { cpSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { binPath, runCli } from '../support/cli.ts';
import { scratchFolder } from '../support/scratch.ts';
import { enrollment, saveSeed, seedText } from '../support/seed-file.ts';

/** The bins alone, as an install has them. */
function copyBins() {
  const folder = scratchFolder();
  cpSync(dirname(binPath()), join(folder, 'dist/bin'), { recursive: true });
  cpSync(new URL('../../package.json', import.meta.url), join(folder, 'package.json'));
  return (bin) => join(folder, 'dist/bin', `${bin}.js`);
}

const node = (...args) => spawnSync(process.execPath, args, { encoding: 'utf8' });

test.each(['20.20.2', '24.9.0'])('under Node %s a bin prints one line with the command to run', (version) => {
  const bin = copyBins()('office-cache');
  const pretend = `data:text/javascript,Object.defineProperty(process.versions,'node',{value:'${version}'})`;
  expect(node('--import', pretend, bin, 'push', 'my folder')).toMatchObject({
    status: 1,
    stdout: '',
    stderr: `office-cache needs Node 24.16.0 or later, not ${version}. Run: npx --yes node@24.16.0 ${bin} push 'my folder'\n`,
  });
});

test("the runner runs the cache, and exits with the engine's code", async () => {
  const check = (content) =>
    runCli(['--check', '--json', '--seed-file', saveSeed(content)], { bin: 'office-cache-runner' });
  const good = await check(seedText(enrollment));
  expect([good.exitCode, good.json.SERVICE_HUB_URL]).toEqual([0, enrollment.SERVICE_HUB_URL]);
  const bad = await check('SERVICE_HEALTH_PORT=80800');
  expect([bad.exitCode, bad.json.code]).toEqual([2, 'config_parse_error']);
});

test('the runner exits with 127 when the engine beside it is missing', () => {
  const bin = copyBins();
  rmSync(bin('office-cache'));
  expect(node(bin('office-cache-runner'))).toMatchObject({
    status: 127,
    stderr: expect.stringContaining('engine is missing'),
  });
});
