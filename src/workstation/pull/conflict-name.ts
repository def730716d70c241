import { extname } from 'node:path/posix';

const maxNameBytes = 255;

const conflictMark = /^(.*) \(conflict ([\w.-]*) (\d{4}-\d\d-\d\d)(?: \d+)?\)(\.[^.]*)?$/s;

/** What `conflictName` was given, or `undefined` for any other name. A name that it had to shorten stays short. */
export function parseConflictName(
  name: string,
): { original: string; machine: string; day: string } | undefined {
  const [, stem, machine = '', day = '', extension = ''] = conflictMark.exec(name) ?? [];
  return stem === undefined ? undefined : { original: stem + extension, machine, day };
}

/** The name under which the local side of a conflict is kept: `plan (conflict desk-7 2027-01-06).dwg`. */
export function conflictName(
  name: string,
  machine: string,
  day: string,
  isTaken: (name: string) => boolean,
): string {
  const extension = extname(name).length <= 16 ? extname(name) : '';
  const label = machine.replace(/[^\w.-]+/g, '-').slice(0, 40);
  const stem = Array.from(name.slice(0, name.length - extension.length));
  for (let copy = 1; ; copy += 1) {
    const ending = ` (conflict ${label} ${day}${copy > 1 ? ` ${copy}` : ''})${extension}`;
    while (Buffer.byteLength(stem.join('') + ending) > maxNameBytes) stem.pop();
    if (!isTaken(stem.join('') + ending)) return stem.join('') + ending;
  }
}
