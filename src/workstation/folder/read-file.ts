import { closeSync, constants, fstatSync, openSync, readSync, type Stats } from 'node:fs';
import { systemClock } from '../../base/clock.ts';
import { blockIdOf, maxBlockBytes, type Block } from '../../protocol/block.ts';
import { firstBlockLength } from '../../protocol/chunker.ts';
import { buildContent, type Content } from '../../protocol/manifest.ts';
import { pacer } from '../pace.ts';
import { spansOf, type Span } from './layouts.ts';
import { msUntilSettled, stampOf } from './stamp.ts';
import type { Synced } from './state.ts';

/** A file as it was throughout one reading. */
export interface ReadFile {
  content: Content;
  spans: Span[];
  manifests: Block[];
  stats: Stats;
}

export interface ReadOptions {
  signal?: AbortSignal;
  /** Gets every data block. Its bytes are reused once the call, or the promise that it returns, has ended. */
  onBlock?: (block: Block) => void | Promise<void>;
}

const slabBytes = 4 * maxBlockBytes;
const readAttempts = 3;
/** One write call stamps a file when it starts, and may then go on for about this long. */
const longestWriteMs = 1000;

/** A link or a pipe that took the file's place is neither followed nor waited on. */
function openToRead(location: string): number {
  return openSync(location, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
}

/** Cuts a file into blocks. One that changes meanwhile is read again, and one that keeps changing is refused. */
export async function readFile(location: string, options: ReadOptions = {}): Promise<ReadFile> {
  for (let attempt = 1; attempt <= readAttempts; attempt += 1) {
    const file = await readOnce(location, options);
    if (file) return file;
  }
  throw new Error('kept changing while it was read. Try again once it is saved');
}

async function readOnce(location: string, { signal, onBlock }: ReadOptions): Promise<ReadFile | undefined> {
  const fd = openToRead(location);
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile()) throw new Error('is no longer a file');
    const unsettledMs = msUntilSettled(stats);
    if (unsettledMs > 0) await systemClock.sleep(unsettledMs, signal);
    const justWritten = Math.abs(Date.now() - stats.mtimeMs) < longestWriteMs;

    const breathe = pacer(signal);
    const blocks: Content[] = [];
    for (const bytes of cut(fd, stats.size)) {
      const id = blockIdOf(bytes);
      blocks.push({ root: id, size: bytes.length, depth: 0 });
      await onBlock?.({ id, bytes });
      await breathe();
    }
    const spans = spansOf(blocks);
    if (justWritten && spans.length > 1) {
      const scratch = Buffer.allocUnsafe(maxBlockBytes);
      for (const span of spans) {
        if (!readSpan(fd, span, scratch)) return undefined;
        await breathe();
      }
    }
    const built = buildContent(blocks);
    const steady = built.content.size === stats.size && stampOf(fstatSync(fd)) === stampOf(stats);
    return steady ? { ...built, spans, stats } : undefined;
  } finally {
    closeSync(fd);
  }
}

/** The blocks of a file's first `size` bytes, or of fewer if it ends early. */
function* cut(fd: number, size: number): Generator<Buffer> {
  const memory = Buffer.allocUnsafe(Math.min(slabBytes, size));
  let rest = memory.subarray(0, 0);
  for (let position = 0; position < size;) {
    const slab = memory.subarray(0, rest.length + size - position);
    const kept = rest.copy(slab);
    if (!fill(fd, slab.subarray(kept), position)) return;
    position += slab.length - kept;
    rest = slab;
    while (rest.length >= (position < size ? maxBlockBytes : 1)) {
      const length = firstBlockLength(rest);
      yield rest.subarray(0, length);
      rest = rest.subarray(length);
    }
  }
}

function fill(fd: number, target: Buffer, position: number): boolean {
  for (let filled = 0, count; filled < target.length; filled += count) {
    count = readSync(fd, target, filled, target.length - filled, position + filled);
    if (count === 0) return false;
  }
  return true;
}

function readSpan(fd: number, { id, offset, size }: Span, into: Buffer): Buffer | undefined {
  const bytes = into.subarray(0, size);
  return fill(fd, bytes, offset) && blockIdOf(bytes) === id ? bytes : undefined;
}

/** The block, if the file can be read and still holds it there. */
export function readBlockAt(
  location: string,
  span: Span,
  into: Buffer = Buffer.allocUnsafe(span.size),
): Buffer | undefined {
  let fd;
  try {
    fd = openToRead(location);
    return readSpan(fd, span, into);
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** The root of a file's content, and the stats that it goes with. A file that has its synced stamp is not read. */
export async function identifyFile(
  location: string,
  stats: Stats,
  synced: Synced | undefined,
  signal?: AbortSignal,
): Promise<{ root: string; stats: Stats; spans?: Span[] }> {
  if (synced?.kind === 'file' && synced.stamp === stampOf(stats)) return { root: synced.content.root, stats };
  const file = await readFile(location, { signal });
  return { root: file.content.root, stats: file.stats, spans: file.spans };
}
