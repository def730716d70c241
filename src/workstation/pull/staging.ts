import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  futimesSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  rmdirSync,
  rmSync,
  statSync,
  truncateSync,
  write,
  writeFileSync,
  type Stats,
} from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { dirname, join, sep } from 'node:path';
import { promisify } from 'node:util';
import { stateFolderName } from '../../protocol/entries.ts';
import { syncFile } from '../folder/flush.ts';
import type { Folder } from '../folder/folder.ts';
import type { FileSystemRules } from '../folder/name-rules.ts';
import { identityOf } from '../folder/state.ts';
import { applyMetadata, fileTime, type Metadata } from './metadata.ts';

// A pull writes every file inside the state folder first. Small files go to `staging`, which does not outlast
// the pull. Large ones go to `partial`, each named by its content, where a later pull finds what is there.

export const stagingFolder = (folder: Folder): string => join(folder.stateFolder, 'staging');
export const partialFolder = (folder: Folder): string => join(folder.stateFolder, 'partial');

export function partialFiles(folder: Folder): string[] {
  return existsSync(partialFolder(folder)) ? readdirSync(partialFolder(folder)) : [];
}

/** Removes all that no later pull could use. `resumable` says that this one left files to fetch. */
export function tidyStaging(folder: Folder, resumable: boolean): void {
  rmSync(stagingFolder(folder), { recursive: true, force: true });
  if (!resumable) return rmSync(partialFolder(folder), { recursive: true, force: true });
  const wanted = new Set(folder.state.incoming().map(identityOf));
  for (const name of partialFiles(folder)) if (!wanted.has(name)) rmSync(partialFolder(folder) + sep + name);
}

/** A durable copy of a staged file within `parent`, under a name that no push sends. Disposal clears up. */
export async function stageWithin(
  parent: string,
  source: string,
  metadata: Metadata,
  rules: FileSystemRules,
): Promise<Disposable & { staged: string; stats: Stats }> {
  const place = join(parent, stateFolderName);
  const staged = join(place, 'arriving');
  mkdirSync(place, { recursive: true });
  if (!lstatSync(place).isDirectory()) throw new Error(`needs ${place} to be a folder`);
  const clear = (): void => {
    rmSync(staged, { force: true });
    if (readdirSync(place).length === 0) rmdirSync(place);
  };
  try {
    rmSync(staged, { force: true });
    await copyFile(source, staged, constants.COPYFILE_EXCL);
    const stats = applyMetadata(staged, metadata, rules);
    await syncFile(staged);
    return { staged, stats, [Symbol.dispose]: clear };
  } catch (error) {
    clear();
    throw error;
  }
}

/** Writes files of one block, each in a few system calls and with no flush. */
export function smallFileWriter(
  rules: FileSystemRules,
): (location: string, bytes: Buffer, metadata: Metadata) => Stats {
  const made = new Set<string>();
  return (location, bytes, metadata) => {
    const parent = dirname(location);
    if (!made.has(parent)) mkdirSync(parent, { recursive: true });
    made.add(parent);
    const fd = openSync(location, 'wx', metadata.executable ? 0o777 : 0o666);
    try {
      writeFileSync(fd, bytes);
      if (metadata.mode !== undefined) return applyMetadata(location, metadata, rules);
      futimesSync(fd, Date.now() / 1000, fileTime(metadata.mtimeMs));
      return fstatSync(fd);
    } catch (error) {
      rmSync(location, { force: true });
      throw error;
    } finally {
      closeSync(fd);
    }
  };
}

const writeAt = promisify(write);
const flushEveryBytes = 32 * 1024 * 1024;

/** A file of several blocks, which may come in any order. It holds no descriptor between writes. */
export class LargeFile {
  readonly #location: string;
  #unflushedBytes = 0;
  #flushing: Promise<void> | undefined;
  #flushFailure: unknown;

  constructor(location: string) {
    this.#location = location;
  }

  async write(bytes: Buffer, offset: number): Promise<void> {
    const fd = openSync(this.#location, constants.O_WRONLY | constants.O_CREAT);
    try {
      for (let done = 0; done < bytes.length;) {
        done += (await writeAt(fd, bytes, done, bytes.length - done, offset + done)).bytesWritten;
      }
    } finally {
      closeSync(fd);
    }
    this.#unflushedBytes += bytes.length;
    if (this.#unflushedBytes >= flushEveryBytes) this.#flushing ??= this.#flush();
  }

  /** The disk works while the network does, so that little is left for the last flush. */
  async #flush(): Promise<void> {
    this.#unflushedBytes = 0;
    await syncFile(this.#location).catch((error: unknown) => (this.#flushFailure = error));
    this.#flushing = undefined;
  }

  async finish(size: number, metadata: Metadata, rules: FileSystemRules): Promise<Stats> {
    await this.#flushing;
    if (this.#flushFailure) {
      rmSync(this.#location); // What reads back from memory may never have reached the disk.
      throw this.#flushFailure;
    }
    if (statSync(this.#location).size > size) truncateSync(this.#location, size);
    return applyMetadata(this.#location, metadata, rules);
  }
}
