import { randomUUID } from 'node:crypto';
import { open, readFile, rename, rm, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { systemCode } from './errors.ts';
import { sum } from './lists.ts';

/** Makes a folder's new, renamed and removed entries survive a power cut. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return; // Windows cannot open a folder for syncing.
  await using folder = await open(path, 'r');
  await folder.sync();
}

/** Replaces a file. After a crash it holds the old bytes or the new, and once this resolves, the new. */
export async function writeDurably(
  path: string,
  data: string | Uint8Array | readonly Uint8Array[],
  mode = 0o600,
): Promise<void> {
  const temporary = `${path}.${randomUUID()}.tmp`;
  try {
    {
      await using file = await open(temporary, 'wx', mode);
      if (typeof data === 'string' || data instanceof Uint8Array) await file.writeFile(data);
      else await writeParts(file, data);
      await file.sync();
    }
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  await syncFolder(dirname(path));
}

/** `writev` stops short when the disk fills. Writing the rest then either works or gives the error. */
async function writeParts(file: FileHandle, parts: readonly Uint8Array[]): Promise<void> {
  const { bytesWritten } = await file.writev(parts);
  if (bytesWritten < sum(parts.map(({ length }) => length))) {
    await file.writeFile(Buffer.concat(parts).subarray(bytesWritten));
  }
}

export async function readIfPresent(path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}
