import { parentOf } from '../files/state.ts';
import type { FileAt } from './classify.ts';

/** Pairs deletions with additions, each at most once. */
export type Pair = <Deletion extends FileAt, Addition extends FileAt>(
  deletions: Iterable<Deletion>,
  additions: Iterable<Addition>,
) => [Deletion, Addition][];

/** The path without its last extension. */
export function stemOf(path: string): string {
  return path.replace(/(?<=[^/])\.[^./]*$/, '');
}

export function extensionOf(path: string): string {
  return path.slice(stemOf(path).length);
}

/** The stems of the files that a new one could be named after: `a.psd.enc` gives itself, `a.psd` and `a`. */
export function stemsIn(path: string): string[] {
  const stems = [path];
  for (let stem = stemOf(path); stem !== stems.at(-1) && stems.length < 8; stem = stemOf(stem))
    stems.push(stem);
  return stems;
}

/** An addition takes a deletion with the first of its keys that has one left. */
function pairBy(keyOf: (deletion: FileAt) => string, keysOf = (addition: FileAt) => [keyOf(addition)]): Pair {
  return (deletions, additions) => {
    const byKey = Map.groupBy(deletions, keyOf);
    return Array.from(additions).flatMap((addition) => {
      const key = keysOf(addition).find((each) => byKey.get(each)?.length);
      return key === undefined ? [] : [[byKey.get(key)!.pop()!, addition]];
    });
  };
}

export const pairByContent = pairBy(({ root }) => root);
export const pairByName = pairBy(
  ({ path }) => stemOf(path),
  ({ path }) => stemsIn(path),
);
export const pairByFolder = pairBy(({ path }) => parentOf(path));
export const pairInOrder = pairBy(() => '');
