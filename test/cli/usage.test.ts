import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';

test('a command line that does not parse exits 2, and under --json says usage_error', async () => {
  expect(await runCli(['pul'])).toMatchObject({
    exitCode: 2,
    stdout: '',
    stderr: expect.stringContaining('pull'),
  });
  expect(await runCli(['pul', '--json'])).toMatchObject({
    exitCode: 2,
    stderr: '',
    json: { code: 'usage_error', kind: 'unknownCommand' },
  });
});

test('--help exits 0 and lists the commands', async () => {
  expect(await runCli(['--help'])).toMatchObject({
    exitCode: 0,
    stdout: expect.stringContaining('quarantine'),
  });
});
