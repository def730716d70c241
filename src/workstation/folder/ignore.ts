import { join, relative, sep } from 'node:path';
import { readIfPresent } from '../../base/files.ts';
import { decodeLines } from '../../base/text.ts';
import { isWithin } from '../../protocol/entries.ts';

export const ignoreFileName = '.office-cacheignore';

/** Whether a path is left out of pushes and pulls. */
export type Ignores = (path: string, isFolder: boolean) => boolean;

/** The folder's ignore file, with git's syntax. The user's own `home` is left out too, since it holds secrets. */
export async function readIgnores(root: string, home: string, ignoreCase: boolean): Promise<Ignores> {
  const homePath = relative(root, home).replaceAll(sep, '/').normalize('NFC');
  const bytes = await readIfPresent(join(root, ignoreFileName));
  if (!bytes) return (path) => isWithin(path, homePath);
  const { default: ignore } = await import('ignore');
  const lines = decodeLines(bytes).map((line) => line.normalize('NFC'));
  const rules = ignore({ ignoreCase, allowRelativePaths: true }).add(lines);
  return (path, isFolder) => isWithin(path, homePath) || rules.ignores(isFolder ? `${path}/` : path);
}
