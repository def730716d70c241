import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { blockIdOf, maxBlockBytes } from '../../src/protocol/block.ts';
import { firstBlockLength } from '../../src/protocol/chunker.ts';
import type { Change } from '../../src/protocol/entries.ts';
import { Journal } from '../../src/workstation/folder/journal.ts';
import { localPathFault } from '../../src/workstation/folder/name-rules.ts';
import { readFile } from '../../src/workstation/folder/read-file.ts';
import { FolderState } from '../../src/workstation/folder/state.ts';
import { LocalTree } from '../../src/workstation/folder/tree.ts';
import { conflictName } from '../../src/workstation/pull/conflict-name.ts';
import { splitIntoCommits } from '../../src/workstation/push/commits.ts';
import { executableOf } from '../../src/workstation/push/survey.ts';
import { writeTree } from '../support/desk.ts';
import { scratchFolder, seededBytes } from '../support/scratch.ts';

function blockLengths(bytes: Buffer) {
  const lengths: number[] = [];
  for (let rest = bytes; rest.length > 0; rest = rest.subarray(lengths.at(-1)))
    lengths.push(firstBlockLength(rest));
  return lengths;
}

test('files are cut where they always were', () => {
  expect(blockLengths(seededBytes('format', 4_000_000))).toMatchInlineSnapshot(`
    [
      703158,
      487058,
      397660,
      428207,
      622576,
      541286,
      569277,
      250778,
    ]
  `);
  expect(blockLengths(Buffer.alloc(2_500_000))).toEqual([maxBlockBytes, maxBlockBytes, 402_848]);
});

test('a file read in pieces is cut as it would be whole, into blocks of about 512 KiB', async () => {
  const [bytes, path] = [seededBytes('whole', 40_000_000), join(scratchFolder(), 'file')];
  writeFileSync(path, bytes);
  const { spans } = await readFile(path);
  expect(spans.map(({ size }) => size)).toEqual(blockLengths(bytes));
  expect(bytes.length / spans.length / (512 * 1024)).toBeCloseTo(1, 0.6);
});

const linux = { platform: 'linux', ignoresCase: false, keepsExecutableBit: true } as const;
const mac = { platform: 'darwin', ignoresCase: true, keepsExecutableBit: true } as const;
const windows = { platform: 'win32', ignoresCase: true, keepsExecutableBit: false } as const;

test.each([
  ...[
    '../up',
    'a/../../up',
    '/etc/passwd',
    'a//b',
    '',
    'a/.Office-Cache/state',
    'e\u0301',
    'a\0',
    'n'.repeat(256),
  ].map((path) => [path, 'linux darwin win32']),
  ...[
    '..\\up',
    'C:/x',
    'a:stream',
    'what?',
    'a\nb',
    'dot.',
    'space /a',
    'NUL',
    'com1.txt',
    'a/LPT²',
    'OFFICE~1/state',
  ].map((path) => [path, 'win32']),
  ['.office\u200c-cache/state', 'darwin'],
  ['語'.repeat(100), 'linux'],
  ...['console.log', '.gitignore', '🎬/..a', 'report~1.txt'].map((path) => [path, '']),
])('the path %j is refused on: %s', (path, platforms) => {
  const refusing = [linux, mac, windows].filter((rules) => localPathFault(path!, rules));
  expect(refusing.map(({ platform }) => platform).join(' ')).toBe(platforms);
});

test('names that differ in case collide only where the file system ignores case', () => {
  const root = scratchFolder();
  writeTree(root, { 'Docs/Readme': '', 'E\u0301te\u0301': '' });
  const paths = ['Docs/new', 'Docs/README', 'docs/a', '\u00e9t\u00e9', 'New/a', 'NEW/b', 'New/A', 'New/b'];
  const rivalsOn = (rules: typeof linux | typeof windows) => {
    const tree = new LocalTree(root, rules);
    return paths.map((path) => tree.claim(path) ?? '');
  };
  expect(rivalsOn(windows)).toEqual(['', 'Docs/Readme', 'Docs', '\u00c9t\u00e9', '', 'New', 'New/a', '']);
  expect(rivalsOn(linux).join('')).toBe('');
});

test('where there is no executable bit, a file keeps the one that it came with', () => {
  const folder = { rules: windows } as never;
  expect(executableOf(folder, { mode: 0o666 } as never, { kind: 'file', executable: true } as never)).toBe(
    true,
  );
  expect(executableOf(folder, { mode: 0o777 } as never, undefined)).toBe(false);
});

test('a conflict copy keeps its extension, takes a free name and fits the disk', () => {
  const taken = (name: string) => name === 'a (conflict desk-7 2027-01-06).dwg';
  expect(conflictName('a.dwg', 'desk:7', '2027-01-06', taken)).toBe('a (conflict desk-7 2027-01-06 2).dwg');
  expect(
    localPathFault(conflictName(`${'🎬'.repeat(62)}.mov`, 'desk', '2027-01-06', taken), linux),
  ).toBeUndefined();
});

test('the halves of a move share a commit, and a folder is deleted after what it held', () => {
  const file = (path: string, text: string) => ({
    kind: 'file',
    path,
    content: { root: blockIdOf(Buffer.from(text)) },
  });
  const names = ['1', '2', '3', '4'];
  const synced = new Map<string, object>([
    ['old', { kind: 'folder' }],
    ...names.map((n) => [`old/${n}`, file(`old/${n}`, n)] as const),
  ]);
  const changes = [
    ...Array.from(synced.keys(), (path) => ({ kind: 'deleted', path, base: 1 }) as const),
    ...names.map((n) => file(`new/${n}`, n)),
    { kind: 'folder', path: 'new', base: null },
  ];
  const commits = splitIntoCommits(changes as Change[], (path) => synced.get(path) as never, 4);
  expect(commits.map((commit) => commit.map(({ path }) => path).join(' '))).toEqual([
    'new old/1 new/1',
    'old/2 new/2 old/3 new/3',
    'old/4 new/4 old',
  ]);
});

test('a journal cut at any byte holds whole transactions only, and takes more', async () => {
  const path = join(scratchFolder(), 'journal');
  const journal = new Journal<string>(path);
  await journal.replace(['a']);
  const firstBytes = readFileSync(path).length;
  await journal.append(['b\n', 'c']);
  const bytes = readFileSync(path);
  for (let length = firstBytes; length <= bytes.length; length += 1) {
    writeFileSync(path, bytes.subarray(0, length));
    appendFileSync(path, Buffer.alloc(length % 2 ? 0 : 64));
    const reopened = new Journal<string>(path);
    const kept = length === bytes.length ? ['a', 'b\n', 'c'] : ['a'];
    expect(await reopened.read()).toEqual(kept);
    await reopened.append(['d']);
    expect(await new Journal(path).read()).toEqual([...kept, 'd']);
  }
});

test('the state file does not grow with the number of changes', async () => {
  const path = join(scratchFolder(), 'state');
  const sizes = [];
  for (let version = 1; version <= 12; version += 1) {
    const state = await FolderState.load(path);
    expect(state.at('7').synced?.version).toBe(version > 1 ? version - 1 : undefined);
    for (let n = 0; n < 1000; n += 1) state.agree({ kind: 'folder', path: `${n}`, version });
    await state.save();
    sizes.push(readFileSync(path).length);
  }
  expect(Math.max(...sizes)).toBeLessThan(3 * sizes[0]!);
});
