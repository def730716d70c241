import { expect, test } from 'vitest';
import { minuteMs } from '../../../src/base/clock.ts';
import { deletePath, movePath } from '../../../src/hub/history/delete-and-move.ts';
import { revert } from '../../../src/hub/history/revert.ts';
import { restoreTrash } from '../../../src/protocol/api/history.ts';
import { listOrgSettings } from '../../../src/protocol/api/org.ts';
import { maxChangesPerCommit } from '../../../src/protocol/entries.ts';
import { addProject, getTexts, type Files } from '../../support/files.ts';
import { manyFiles } from '../../support/project.ts';
import { params } from '../../support/team.ts';
import { push, quarantined, run, startWatched } from './rig.ts';

const encrypted = (n: number) => `f${n}.psd.enc`;
const unrelated = (n: number) => `x${n}.bin`;
const elsewhere = (n: number) => `new/x${n}.bin`;
const oneByOne = (files: Files) => Object.entries(files).map(([path, text]) => ({ [path]: text }));

test('by default, 500 overwrites in one commit alert and 1,000 block at once', async () => {
  const { ana, ben, incidents, states } = await startWatched({ files: 1000, alertBar: null });
  await push(ana, run(0, 499, 'ana'));
  expect(await states()).toEqual([]);
  await expect(push(ben, run(0, 1000, 'ben'))).rejects.toMatchObject(quarantined);
  expect(await incidents()).toMatchObject([
    { state: 'blocked', trigger: 'machine', overwritten: 1000, bar: 1000 },
  ]);
  await push(ana, run(0, 500, 'ana again'));
  expect(await incidents()).toMatchObject([
    { state: 'alert-only', overwritten: 500, bar: 500 },
    { state: 'blocked' },
  ]);
});

test('the block bar follows the alert bar until it is set, and each value gives its origin', async () => {
  const { hub, set } = await startWatched({ files: 0, alertBar: null });
  async function bars() {
    const { settings } = await hub.owner.client.call(listOrgSettings);
    const shown = settings.filter(({ key }) => /-bar$|^detection/.test(key));
    return shown.map(({ value, origin }) => `${value} ${origin}`);
  }
  expect(await bars()).toEqual(['500 default', '1000 inherited', '10 default']);
  await set('alert-bar', 700);
  expect(await bars()).toEqual(['700 set', '1400 inherited', '10 default']);
  await set('block-bar', 900);
  await set('alert-bar', 800);
  expect(await bars()).toEqual(['800 set', '900 set', '10 default']);
  await set('block-bar', null);
  expect(await bars()).toEqual(['800 set', '1600 inherited', '10 default']);
  await expect(set('alert-bar', 0)).rejects.toMatchObject({ code: 'invalid_request' });
});

test('two machines, each at the alert bar, block together', async () => {
  const { hub, ana, incidents } = await startWatched();
  await push(ana, run(0, 5, 'bad'));
  const laptop = await hub.signIn(ana.userId, 'laptop');
  await expect(push(laptop, run(5, 10, 'bad'))).rejects.toMatchObject(quarantined);
  expect(await incidents()).toMatchObject([
    { state: 'blocked', trigger: 'user', overwritten: 10, machine: 'laptop' },
    { state: 'alert-only', machine: 'desk' },
  ]);
});

test('the alert bar is for one machine, and no bar adds up different users', async () => {
  const { hub, ana, ben, states } = await startWatched();
  await push(ana, run(0, 4, 'a'));
  await push(await hub.signIn(ana.userId, 'laptop'), run(4, 8, 'a'));
  await push(ben, run(8, 12, 'b'));
  expect(await states()).toEqual([]);
});

test('an entry counts once however often it is saved, and projects add up', async () => {
  const { hub, ana, states } = await startWatched();
  const laptop = await hub.signIn(ana.userId, 'laptop');
  const tablet = await hub.signIn(ana.userId, 'tablet');
  for (const [round, machine] of [ana, laptop, tablet, ana].entries())
    await push(machine, run(0, 4, `save ${round}`));
  expect(await states()).toEqual([]);
  await addProject(ana.client, 'game');
  await push(ana, run(0, 1, 'one'), 'game');
  await push(ana, run(0, 1, 'two'), 'game');
  expect(await states()).toEqual(['alert-only']);
});

test('an overwrite counts for ten minutes, also across a restart', async () => {
  const { hub, ana, ben, states } = await startWatched();
  await push(ana, run(0, 4, 'a'));
  await push(ben, run(10, 14, 'b'));
  await hub.restart();
  await hub.clock.advance(10 * minuteMs - 1);
  await push(ana, run(4, 5, 'a'));
  expect(await states()).toEqual(['alert-only']);
  await hub.clock.advance(1);
  await push(ben, run(14, 18, 'b'));
  expect(await states()).toEqual(['alert-only']);
});

test.each([
  ['in one commit, under any name', [{ ...run(0, 5, null), ...run(0, 5, 'bad', elsewhere) }]],
  ['deleting first', [run(0, 5, null), run(0, 5, 'bad', encrypted)]],
  ['adding first', [run(0, 5, 'bad', encrypted), run(0, 5, null)]],
  ['with another extension', [run(0, 5, 'bad', (n) => `f${n}.locked`), run(0, 5, null)]],
  [
    'deleting first, under any name in the folder',
    [run(0, 9, null), ...oneByOne(run(0, 5, 'bad', unrelated))],
  ],
  ['adding first, under any name in the folder', [run(0, 5, 'bad', unrelated), ...oneByOne(run(0, 9, null))]],
  [
    'a file at a time',
    [0, 1, 2, 3, 4].flatMap((n) => [run(n, n + 1, 'bad', unrelated), run(n, n + 1, null)]),
  ],
  [
    'adding first, just after pushing the originals',
    [run(30, 35, 'mine'), run(0, 5, 'bad', unrelated), run(30, 35, null)],
  ],
  [
    'in many folders at once',
    [
      run(0, 5, 'mine', (n) => `${n}/a`),
      run(0, 5, null, (n) => `${n}/a`),
      run(0, 30, 'bad', (n) => `${n}/b`),
    ],
  ],
  ['beside a move', [run(0, 9, null), { ...run(0, 4, 'good', unrelated), ...run(4, 20, 'bad', unrelated) }]],
  [
    'adding first, before many files in other folders',
    [
      run(0, 5, 'mine', (n) => `d/f${n}.psd`),
      run(0, 5, 'bad', (n) => `d/${encrypted(n)}`),
      manyFiles('e', 2000),
      run(0, 5, null, (n) => `d/f${n}.psd`),
    ],
  ],
  [
    'adding first, under names that were used before',
    [
      run(0, 5, 'old', encrypted),
      run(0, 5, null, encrypted),
      run(0, 5, 'old', elsewhere),
      run(0, 5, 'bad', encrypted),
      run(0, 5, null),
    ],
  ],
  ['under the same name', [run(0, 5, null), run(0, 5, 'bad')]],
])('deleting files while adding different content counts: %s', async (_how, commits) => {
  const { ana, incidents } = await startWatched();
  for (const files of commits) await push(ana, files);
  expect(await incidents()).toMatchObject([{ state: 'alert-only', overwritten: 5 }]);
});

test.each([
  ['new files', [run(0, 20, 'new', unrelated)]],
  ['a move', [{ ...run(0, 20, null), ...run(0, 20, 'good', unrelated) }]],
  ['a move in two commits', [run(0, 20, null), run(0, 20, 'good', encrypted)]],
  ['a copy, then a delete', [run(0, 20, 'good', encrypted), run(0, 20, null)]],
  ['a renumbering', [{ 'f0.psd': null, ...run(0, 30, 'good', (n) => `f${n + 1}.psd`) }]],
  ['a plain delete', [run(0, 20, null)]],
  ['a delete of files just added', [run(0, 20, 'new', unrelated), run(0, 10, null, unrelated)]],
  [
    'a delete of the first files of an import',
    [run(0, 9, 'new', unrelated), run(9, 20, 'new', unrelated), run(0, 9, null, unrelated)],
  ],
  ['a delete, then new files in another folder', [run(0, 20, null), run(0, 20, 'new', elsewhere)]],
  ['new files in another folder, then a delete', [run(0, 20, 'new', elsewhere), run(0, 20, null)]],
  ['a move to any name in two commits', [run(0, 20, null), ...oneByOne(run(0, 5, 'good', unrelated))]],
  [
    'a move away in two commits, then new files',
    [run(0, 9, null), run(0, 9, 'good', elsewhere), run(0, 9, 'new', unrelated)],
  ],
  [
    'a move, then a delete beside it',
    [{ ...run(0, 9, null), ...run(0, 9, 'good', unrelated) }, run(9, 20, null)],
  ],
  [
    'a copy and its delete, then another delete',
    [run(0, 9, 'good', unrelated), run(0, 9, null), run(9, 20, null)],
  ],
  [
    'a copy long before its delete',
    [run(0, 5, 'good', unrelated), manyFiles('import', 2000), run(5, 9, 'new', unrelated), run(0, 5, null)],
  ],
  ['the same content again', [run(0, 20, 'good')]],
])('%s does not count', async (_what, commits) => {
  const { ana, states } = await startWatched({ alertBar: 1 });
  for (const files of commits) await push(ana, files);
  expect(await states()).toEqual([]);
});

test("the hub's own move, delete, restore and revert do not count", async () => {
  const { hub, ana, set, states } = await startWatched({ files: 0, alertBar: 100 });
  const inFolder = (n: number) => `d/${n}`;
  await push(hub.owner, run(0, 20, 'one', inFolder));
  await push(hub.owner, run(0, 20, 'two', inFolder));
  await set('alert-bar', 1);
  await revert(hub.hub, ana.actor, 'film', { to: '1', path: '' });
  await movePath(hub.hub, ana.actor, 'film', { from: 'd', to: 'e' });
  await deletePath(hub.hub, ana.actor, 'film', 'e');
  await ana.client.call(restoreTrash, { params, body: { path: 'e' } });
  expect((await getTexts(ana.client, 'film'))['e/7']).toBe('one 7');
  expect(await states()).toEqual([]);
});

test('files that were deleted and then restored do not count when new ones join them', async () => {
  const { ana, ben, states } = await startWatched({ alertBar: 1 });
  await push(ana, run(0, 20, null));
  await ben.client.call(restoreTrash, { params, body: { path: '' } });
  await push(ana, run(0, 20, 'new', unrelated));
  expect(await states()).toEqual([]);
});

test('a push so large that its deletions and additions fall in different commits counts', async () => {
  const { ana, incidents } = await startWatched({ files: maxChangesPerCommit });
  const attack = { ...run(0, maxChangesPerCommit, null), ...run(0, 20, 'bad', elsewhere) };
  await expect(push(ana, attack)).rejects.toMatchObject(quarantined);
  expect(await incidents()).toMatchObject([{ state: 'blocked', overwritten: 20 }]);
});

test('a delete of several commits pairs neither with the rest of its import nor with later work elsewhere', async () => {
  const { ana, states } = await startWatched({ files: 0, alertBar: 1 });
  const stills = (text) => run(0, 5, text, (n) => `import/still${n}.raw`);
  await push(ana, { ...manyFiles('import'), ...stills('raw') });
  await push(ana, { ...manyFiles('import', 5001, null), ...stills(null) });
  expect(await states()).toEqual([]);
  await push(ana, run(0, 5, 'new', elsewhere));
  expect(await states()).toEqual([]);
});

test('a roll-back undoes an attack that wrote random names a file at a time', async () => {
  const { ana, rollBack } = await startWatched({ files: 12 });
  const attack = async () => {
    for (let n = 0; n < 12; n += 1) {
      await push(ana, run(n, n + 1, 'bad', unrelated));
      await push(ana, run(n, n + 1, null));
    }
  };
  await expect(attack()).rejects.toMatchObject(quarantined);
  await rollBack();
  expect(await getTexts(ana.client, 'film')).toEqual(run(0, 12, 'good'));
});

test('parallel commits from several machines cannot slip past the bar', async () => {
  const { hub, ana, states } = await startWatched();
  const machines = [ana, await hub.signIn(ana.userId), await hub.signIn(ana.userId)];
  const pushes = Array.from({ length: 15 }, (_, n) => push(machines[n % 3]!, run(2 * n, 2 * n + 2, 'bad')));
  const outcomes = await Promise.all(
    pushes.map((each) =>
      each.then(
        () => 'landed',
        ({ code }) => code,
      ),
    ),
  );
  expect(outcomes.toSorted((a, b) => a.localeCompare(b))).toEqual([
    ...Array(4).fill('landed'),
    ...Array(11).fill('quarantined'),
  ]);
  const texts = Object.values(await getTexts(ana.client, 'film'));
  expect(texts.filter((text) => text.startsWith('bad'))).toHaveLength(8);
  expect((await states()).filter((state) => state === 'blocked')).toHaveLength(1);
});
