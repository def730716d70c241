import { cpSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { mountVolume, twoDesks } from '../support/desk.ts';
import { getTexts, type Files } from '../support/files.ts';
import { scratchFolder } from '../support/scratch.ts';
import { numbered } from './sync/rig.ts';

const asks = (why: string) => ({ code: 'confirmation_required', message: expect.stringContaining(why) });
const confirmDeletions = () => Promise.resolve();

async function desksWith(files: Files) {
  const { hub, ana, ben } = await twoDesks(files);
  return { ana, ben, atHub: () => getTexts(hub.owner.client, 'film') };
}

test('a push of an emptied folder sends nothing without --yes, and --restore undoes the accident', async () => {
  const files = { ...numbered(10), '.hidden': '1' };
  const { ben, atHub } = await desksWith(files);
  ben.write({ many: null, new: '1' });
  expect(await ben.cli('push')).toMatchObject({
    exitCode: 2,
    stderr: expect.stringMatching(/^confirmation_required: .* emptied.*--restore.* 11 paths.*--yes/),
  });
  expect(await atHub()).toEqual(files);
  await ben.pull({ restore: true });
  expect(ben.tree()).toEqual({ ...files, new: '1' });

  ben.write({ many: null });
  expect(await ben.cli('push', '--yes')).toMatchObject({ exitCode: 0 });
  expect(await atHub()).toEqual({ '.hidden': '1', new: '1' });
});

test('moving every file, deleting most and emptying a small folder need no word', async () => {
  const { ben, atHub } = await desksWith(numbered(10));
  renameSync(ben.at('many'), ben.at('moved'));
  ben.write(numbered(9, 'few'));
  await ben.push();
  for (const folder of ['moved', 'few']) {
    ben.write({ [folder]: null });
    await ben.push();
  }
  expect(await atHub()).toEqual({});
});

test('a push from half a copy of the folder asks, and after that the copy is a folder like any other', async () => {
  const { ben, atHub } = await desksWith({ ...numbered(10), ...numbered(10, 'copied'), kept: '1' });
  const folder = scratchFolder();
  for (const path of ['.office-cache', 'copied', 'kept'])
    cpSync(ben.at(path), join(folder, path), { recursive: true });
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
