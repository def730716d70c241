import { cpSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { mountVolume, readTree, twoDesks } from '../support/desk.ts';
import { getTexts, type Files } from '../support/files.ts';
import { scratchFolder } from '../support/scratch.ts';
import { numbered } from './sync/rig.ts';

const asks = (why: string) => ({ code: 'confirmation_required', message: expect.stringContaining(why) });
const confirmDeletions = () => Promise.resolve();

async function desksWith(files: Files) {
  const { hub, ana, ben } = await twoDesks(files);
  return { ana, ben, atHub: () => getTexts(hub.owner.client, 'film') };
}

function halfCopyOf(desk, paths: string[]) {
  const folder = scratchFolder();
  for (const path of ['.office-cache', ...paths])
    cpSync(desk.at(path), join(folder, path), { recursive: true });
  return folder;
}

test('a push from half a copy sends nothing without --yes, and --restore makes the copy whole', async () => {
  const files = { ...numbered(10), kept: '1' };
  const { ben, atHub } = await desksWith(files);
  const folder = halfCopyOf(ben, ['kept']);
  expect(await runCli(['push', folder], { env: ben.env })).toMatchObject({
    exitCode: 2,
    stderr: expect.stringMatching(/^confirmation_required: .* copy.*--restore.* 11 paths.*--yes/),
  });
  expect(await atHub()).toEqual(files);
  await ben.pull({ folder, restore: true });
  expect(readTree(folder)).toEqual(files);

  const another = halfCopyOf(ben, ['kept']);
  expect(await runCli(['push', another, '--yes'], { env: ben.env })).toMatchObject({ exitCode: 0 });
  expect(await atHub()).toEqual({ kept: '1' });
});

test('emptying the folder itself needs no word, since the push is one', async () => {
  const { ben, atHub } = await desksWith(numbered(10));
  ben.write({ many: null });
  await ben.push();
  expect(await atHub()).toEqual({});
});

test('once its deletions are confirmed, a copy is a folder like any other', async () => {
  const { ben, atHub } = await desksWith({ ...numbered(10), ...numbered(10, 'copied'), kept: '1' });
  const folder = halfCopyOf(ben, ['copied', 'kept']);
  await ben.pull({ folder });
  await expect(ben.push({ folder })).rejects.toMatchObject(asks('is a copy'));
  await ben.push({ folder, confirmDeletions });
  renameSync(join(folder, 'copied'), join(scratchFolder(), 'copied'));
  await ben.push({ folder });
  expect(await atHub()).toEqual({ kept: '1' });
});

test('a volume that is unmounted is neither deleted nor pulled into, until the user says so', async ({
  skip,
}) => {
  const { ana, ben, atHub } = await desksWith({ 'disk/': '', kept: '1' });
  const unmount = mountVolume(ben.at('disk')) ?? skip('it needs the right to mount');
  ana.write({ 'disk/a': '1' });
  await ana.push();
  await ben.pull();
  unmount();
  ana.write({ 'disk/b': '2' });
  await ana.push();
  await expect(ben.push()).rejects.toMatchObject(asks('"disk"'));
  await expect(ben.pull()).rejects.toMatchObject({ code: 'pull_incomplete', details: { paths: ['disk/b'] } });
  await ben.push({ confirmDeletions });
  await ben.pull();
  const left = { 'disk/b': '2', kept: '1' };
  expect([ben.tree(), await atHub()]).toEqual([left, left]);
});

test('files that a new volume hides are not deleted, and there is no question once it has gone', async ({
  skip,
}) => {
  const { ben, atHub } = await desksWith({ 'disk/a': '1' });
  const unmount = mountVolume(ben.at('disk')) ?? skip('it needs the right to mount');
  await expect(ben.push()).rejects.toMatchObject(asks('"disk"'));
  unmount();
  ben.write({ 'disk/a': null });
  await ben.push();
  expect(await atHub()).toEqual({});
});
