import { blockIdOf, digestBytes, emptyBlockId, maxBlockBytes, readBlockId, writeBlockId } from './block.ts';
import type { Block, BlockId } from './block.ts';
import { Refusal } from './refusal.ts';

/** A run of a file's bytes. At depth 0 `root` is the data itself; above that it is a manifest of shallower runs. */
export interface Content {
  root: BlockId;
  size: number;
  depth: number;
}

export const emptyContent: Content = { root: emptyBlockId, size: 0, depth: 0 };

// A manifest is "OCM", a version byte and a depth byte, then for each part its digest and a 6-byte size.
const magic = 'OCM';
const formatVersion = 1;
const headerBytes = 5;
const sizeBytes = 6;
const partBytes = digestBytes + sizeBytes;

const maxManifestParts = 4096;
export const maxContentDepth = 3;
export const maxFileBytes = 2 ** (8 * sizeBytes) - 1;

function encodeManifest(parts: readonly Content[], depth: number): Buffer {
  const bytes = Buffer.alloc(headerBytes + parts.length * partBytes);
  bytes.write(magic, 'latin1');
  bytes.set([formatVersion, depth], magic.length);
  parts.forEach((part, index) => {
    const offset = headerBytes + index * partBytes;
    writeBlockId(part.root, bytes, offset);
    bytes.writeUIntBE(part.size, offset + digestBytes, sizeBytes);
  });
  return bytes;
}

/** Describes a file given its data blocks in order, and returns the manifests that this takes. */
export function buildContent(
  dataBlocks: readonly Content[],
  partsPerManifest = maxManifestParts,
): { content: Content; manifests: Block[] } {
  const manifests: Block[] = [];
  let level = dataBlocks;
  for (let depth = 1; level.length > 1; depth += 1) {
    const above: Content[] = [];
    for (let start = 0; start < level.length; start += partsPerManifest) {
      const parts = level.slice(start, start + partsPerManifest);
      const bytes = encodeManifest(parts, depth);
      const id = blockIdOf(bytes);
      manifests.push({ id, bytes });
      above.push({ root: id, size: parts.reduce((total, part) => total + part.size, 0), depth });
    }
    level = above;
  }
  return { content: level[0] ?? emptyContent, manifests };
}

/** The parts of `content`, given its root block. Refuses a manifest that disagrees with the size or depth. */
export function parseManifest(content: Content, bytes: Buffer): Content[] {
  const unreadable = (why: string): Refusal =>
    new Refusal('manifest_unreadable', `The manifest ${content.root} ${why}.`);

  if (bytes.length < headerBytes || bytes.toString('latin1', 0, magic.length) !== magic) {
    throw unreadable('is not a manifest. Push the file again');
  }
  if (bytes[3] !== formatVersion) throw unreadable(`has format ${bytes[3]}. Upgrade office-cache to read it`);
  const count = (bytes.length - headerBytes) / partBytes;
  if (count > maxManifestParts) {
    throw new Refusal('manifest_too_large', `A manifest holds at most ${maxManifestParts} parts.`);
  }
  if (!Number.isInteger(count) || count === 0 || content.depth < 1 || bytes[4] !== content.depth) {
    throw unreadable('is malformed. Push the file again');
  }

  const parts: Content[] = [];
  let total = 0;
  for (let offset = headerBytes; offset < bytes.length; offset += partBytes) {
    const size = bytes.readUIntBE(offset + digestBytes, sizeBytes);
    if (size === 0 || (content.depth === 1 && size > maxBlockBytes)) {
      throw unreadable(`lists a part of ${size} bytes. Push the file again`);
    }
    parts.push({ root: readBlockId(bytes, offset), size, depth: content.depth - 1 });
    total += size;
  }
  if (total !== content.size) {
    throw new Refusal(
      'size_mismatch',
      `The manifest ${content.root} adds up to ${total} bytes, not ${content.size}.`,
    );
  }
  return parts;
}

/** Every block of a file in order, each manifest (depth above 0) before its parts. An empty file has none. */
export async function* walkContent(
  content: Content,
  readManifest: (id: BlockId) => Promise<Buffer>,
): AsyncGenerator<Content> {
  if (content.size === 0) return;
  yield content;
  if (content.depth === 0) return;
  for (const part of parseManifest(content, await readManifest(content.root))) {
    if (part.depth === 0) yield part;
    else yield* walkContent(part, readManifest);
  }
}
