import { existsSync, fstatSync, mkdtempSync, rmSync, symlinkSync, type Stats } from 'node:fs';
import { open as openFile, rm, writeFile, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { open as openLmdb, type RootDatabase } from 'lmdb';
import { messageOf } from '../base/errors.ts';
import { diskReads } from './disk-reads.ts';

/** The file cannot be trusted, or was closed because it is being checked or removed. */
export class FileUnusable extends Error {}

/** A value to put, or none to remove the key. */
export type Change = [key: Buffer, value?: Buffer];

type Database = RootDatabase<Buffer, Buffer>;

/** After each commit the file's time is set back to an even second, which no other writer will leave on it. */
const stampMs = 2000;

/** Whether nothing has written to the file since one of our commits ended. */
export function isStamped({ mtimeMs, size }: Stats): boolean {
  return size > 0 && mtimeMs % stampMs === 0;
}

/**
 * One LMDB file, with the care that a memory map needs: pages are read in on another thread before the event
 * loop touches them, and the map is not touched at all once something else has changed the file.
 */
export class LmdbFile {
  readonly #handle: FileHandle;
  readonly #database: Database;
  #known: Stats;
  #commit: Promise<unknown> | undefined;
  #closed: Promise<void> | undefined;
  /** How far the file can grow with no new map. */
  readonly roomBytes: number;

  private constructor(path: string, handle: FileHandle, roomBytes: number) {
    this.#handle = handle;
    this.roomBytes = roomBytes;
    this.#database = openDatabase(path, Math.ceil((roomBytes * 1.25) / 2 ** 26 + 1) * 2 ** 26);
    this.#known = fstatSync(handle.fd);
  }

  /** Opens or makes a file that will grow to about `roomBytes`. An existing one must be stamped or sound. */
  static async open(path: string, roomBytes: number): Promise<LmdbFile> {
    const handle = await openFile(path, 'a+', 0o600);
    try {
      // LMDB opens on the event loop, so wake the disk and read its first pages here.
      const { size } = await handle.stat();
      await (size > 0 ? handle.read(Buffer.allocUnsafe(32 * 1024), { position: 0 }) : handle.sync());
      if (!existsSync(memoryFolder)) await allocateLockFile(path);
      return new LmdbFile(path, handle, Math.max(size, roomBytes));
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  static async remove(path: string): Promise<void> {
    for (const name of [path, `${path}-lock`]) await rm(name, { force: true, maxRetries: 3 });
  }

  get diskBytes(): number {
    return this.#known.size;
  }

  /** Throws if the file is not as we left it. This asks the kernel, not the disk. */
  guard(): void {
    if (this.#closed) throw new FileUnusable('it is closed');
    const { nlink, size, mtimeMs } = fstatSync(this.#handle.fd);
    if (nlink === 0) throw new FileUnusable('it was deleted');
    if (size < this.#known.size) throw new FileUnusable('it was truncated');
    if (!this.#commit && mtimeMs !== this.#known.mtimeMs)
      throw new FileUnusable('another program wrote to it');
  }

  /** Brings keys and their values into memory. Call `peek` for them straight afterwards. */
  async prefetch(keys: Buffer[]): Promise<void> {
    await diskReads.take(() => {
      this.guard();
      return this.#database.prefetch(keys);
    });
    this.guard();
  }

  /** The value, in a shared buffer that the next `peek` of any file overwrites. Only `length` is true of it. */
  peek(key: Buffer): Buffer | undefined {
    try {
      return this.#database.getBinaryFast(key);
    } catch (error) {
      throw new FileUnusable(messageOf(error));
    }
  }

  /** Applies all of the changes or none, durably. One commit at a time. */
  async commit(changes: Change[]): Promise<void> {
    this.guard();
    this.#commit = this.#write(changes).finally(() => this.stamp());
    try {
      await this.#commit;
    } finally {
      this.#commit = undefined;
    }
  }

  async stamp(): Promise<void> {
    const time = new Date(Math.max(0, Math.floor(Date.now() / stampMs) - 1) * stampMs);
    // Only the owner may set a time. A file without the stamp costs a check at the next start.
    await this.#handle.utimes(time, time).catch(() => {});
    const now = fstatSync(this.#handle.fd);
    if (now.size >= this.#known.size) this.#known = now;
  }

  close(): Promise<void> {
    return (this.#closed ??= (async () => {
      await this.#commit?.catch(() => {});
      await this.#database.close();
      await this.#handle.close();
    })());
  }

  async #write(changes: Change[]): Promise<void> {
    try {
      await this.#database.batch(() => {
        for (const [key, value] of changes)
          void (value ? this.#database.put(key, value) : this.#database.remove(key));
      });
    } catch (error) {
      const cause = await (error as { commitError?: Promise<never> }).commitError?.catch(
        (inner: unknown) => inner,
      );
      // LMDB's own codes are negative. The system's, such as a full disk, are no fault of the file.
      const code = (cause as { code?: number } | undefined)?.code ?? 0;
      throw code < 0 ? new FileUnusable(messageOf(cause)) : (cause ?? error);
    }
  }
}

const memoryFolder = '/dev/shm';

/**
 * LMDB notes every reader in a mapped lock file beside the data. Opening through a link puts that file in
 * memory, where a hit dirties no page of the disk, a full disk cannot refuse it, and nothing can truncate it.
 */
function openDatabase(path: string, mapSize: number): Database {
  let linkFolder: string;
  try {
    linkFolder = mkdtempSync(join(memoryFolder, 'office-cache-'));
  } catch {
    return openAt(path, mapSize);
  }
  try {
    symlinkSync(path, join(linkFolder, 'blocks.mdb'));
    return openAt(join(linkFolder, 'blocks.mdb'), mapSize);
  } finally {
    rmSync(linkFolder, { recursive: true });
  }
}

/** LMDB would make it sparse, and die of SIGBUS at its first write if the disk were full. */
async function allocateLockFile(path: string): Promise<void> {
  await writeFile(`${path}-lock`, Buffer.alloc(16 * 1024), {
    flag: existsSync(`${path}-lock`) ? 'r+' : 'w',
    mode: 0o600,
  });
}

function openAt(path: string, mapSize: number): Database {
  const untyped = { permissionsMode: 0o600 };
  return openLmdb<Buffer, Buffer>({
    ...untyped,
    path,
    mapSize,
    noSubdir: true,
    encoding: 'binary',
    keyEncoding: 'binary',
    // With either of these on, a failed commit kills the process or hangs `close`.
    eventTurnBatching: false,
    overlappingSync: false,
  });
}
