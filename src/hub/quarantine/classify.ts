import type { PathChange, State } from '../files/state.ts';

/** A file that went or came. */
export interface FileAt {
  path: string;
  root: string;
}

export interface Classified {
  /** With the new content. */
  overwritten: FileAt[];
  /** With the content that they had, and its version. */
  deleted: (FileAt & { version: number })[];
  added: FileAt[];
}

function rootOf(state: State | undefined): string | undefined {
  return state?.kind === 'file' ? state.content.root : undefined;
}

/** Gives a test that passes once for each time that a root is in `roots`. */
export function claimsOn(roots: Iterable<string | undefined>): (root: string) => boolean {
  const left = new Map<string | undefined, number>();
  for (const root of roots) left.set(root, (left.get(root) ?? 0) + 1);
  return (root) => {
    const count = left.get(root) ?? 0;
    left.set(root, count - 1);
    return count > 0;
  };
}

/** What a commit does to the content of files. Moves are left out, also chains such as a renumbering. */
export function classify(changes: readonly PathChange[]): Classified {
  const altered = changes.filter(({ before, after }) => rootOf(before) !== rootOf(after));
  const arrives = claimsOn(altered.map(({ after }) => rootOf(after)));
  const leaves = claimsOn(altered.map(({ before }) => rootOf(before)));
  const result: Classified = { overwritten: [], deleted: [], added: [] };
  for (const { path, before, after } of altered) {
    const [was, is] = [rootOf(before), rootOf(after)];
    const movedAway = was !== undefined && arrives(was);
    const movedHere = is !== undefined && leaves(is);
    if (is === undefined) {
      if (was !== undefined && !movedAway) result.deleted.push({ path, root: was, version: before!.version });
    } else if (was === undefined) {
      if (!movedHere) result.added.push({ path, root: is });
    } else if (!movedAway || !movedHere) result.overwritten.push({ path, root: is });
  }
  return result;
}

/** The path without its last extension. */
export function stemOf(path: string): string {
  return path.replace(/(?<=[^/])\.[^./]*$/, '');
}

/** The stems of the files that a new one could be named after: `a.psd.enc` gives itself, `a.psd` and `a`. */
export function stemsIn(path: string): string[] {
  const stems = [path];
  for (let stem = stemOf(path); stem !== stems.at(-1) && stems.length < 8; stem = stemOf(stem))
    stems.push(stem);
  return stems;
}

/** Pairs deletions with additions that are named after them, each at most once. */
export function pairByName<Deletion extends FileAt, Addition extends FileAt>(
  deletions: Iterable<Deletion>,
  additions: Iterable<Addition>,
): [Deletion, Addition][] {
  const byStem = Map.groupBy(deletions, ({ path }) => stemOf(path));
  return Array.from(additions).flatMap((addition): [Deletion, Addition][] => {
    const stem = stemsIn(addition.path).find((each) => byStem.get(each)?.length);
    return stem === undefined ? [] : [[byStem.get(stem)!.pop()!, addition]];
  });
}
