import { promisify } from 'node:util';
import { constants, zstdCompress, zstdCompressSync, zstdDecompressSync } from 'node:zlib';
import { blockIdOf, digestBytes, maxBlockBytes, readBlockId, writeBlockId } from './block.ts';
import type { Block, BlockId } from './block.ts';
import { Refusal } from './refusal.ts';

// Blocks cross the internet line as a run of records: a digest, a codec byte, a 4-byte length, the payload.

export const blockBatchType = 'application/vnd.office-cache.blocks.v1';
export const maxBlocksPerBatch = 4096;
/** The most that one upload may hold, both as sent and as decoded. */
export const maxBatchBytes = 32 * 1024 * 1024;

export const codecs = { raw: 0, zstd: 1, missing: 255 } as const;

export interface BlockRecord {
  id: BlockId;
  codec: number;
  payload: Buffer;
}

export const recordHeaderBytes = digestBytes + 5;

export function recordHeader({ id, codec, payload }: BlockRecord): Buffer {
  const header = Buffer.allocUnsafe(recordHeaderBytes);
  writeBlockId(id, header);
  header[digestBytes] = codec;
  header.writeUInt32BE(payload.length, digestBytes + 1);
  return header;
}

const compress = promisify(zstdCompress);
const smallestWorthCompressing = 256;
const sampleBytes = 16 * 1024;
const fastest = { params: { [constants.ZSTD_c_compressionLevel]: 1 } };
const savesEnough = (packed: Buffer, plain: Buffer): boolean => packed.length <= plain.length * 0.9;

/** Compresses a block if that saves a tenth. A sample decides first, so that media costs next to nothing. */
export async function packBlock({ id, bytes }: Block): Promise<BlockRecord> {
  const raw = { id, codec: codecs.raw, payload: bytes };
  if (bytes.length < smallestWorthCompressing) return raw;
  const middle = Math.max(0, (bytes.length - sampleBytes) >> 1);
  const sample = bytes.subarray(middle, middle + sampleBytes);
  const packedSample = zstdCompressSync(sample, fastest);
  if (!savesEnough(packedSample, sample)) return raw;
  const payload = sample.length === bytes.length ? packedSample : await compress(bytes, fastest);
  return savesEnough(payload, bytes) ? { id, codec: codecs.zstd, payload } : raw;
}

/** The bytes of a record, checked against its id, or `undefined` for a block that the sender lacks. */
export function unpackBlock({ id, codec, payload }: BlockRecord): Buffer | undefined {
  if (codec === codecs.missing) return undefined;
  if (codec !== codecs.raw && codec !== codecs.zstd) {
    throw new Refusal('bad_request', `Block ${id} uses the unknown codec ${codec}. Upgrade office-cache.`);
  }
  const bytes = codec === codecs.raw ? payload : decompress(payload);
  if (!bytes || blockIdOf(bytes) !== id) {
    throw new Refusal('cid_mismatch', `The bytes sent as block ${id} do not match that id.`);
  }
  return bytes;
}

function decompress(payload: Buffer): Buffer | undefined {
  try {
    return zstdDecompressSync(payload, { maxOutputLength: maxBlockBytes });
  } catch {
    return undefined;
  }
}

/** Splits a stream into records, each with a payload of its own. Refuses a stream that ends inside one. */
export async function* readRecords(
  stream: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): AsyncGenerator<BlockRecord> {
  const header = Buffer.allocUnsafe(recordHeaderBytes);
  let target = header;
  let filled = 0;
  for await (const chunk of stream) {
    for (let offset = 0; offset < chunk.length || filled === target.length;) {
      const piece = chunk.subarray(offset, offset + target.length - filled);
      target.set(piece, filled);
      filled += piece.length;
      offset += piece.length;
      if (filled < target.length) break;
      filled = 0;
      if (target === header) {
        target = Buffer.allocUnsafe(payloadLength(header));
      } else {
        yield { id: readBlockId(header), codec: header.readUInt8(digestBytes), payload: target };
        target = header;
      }
    }
  }
  if (target !== header || filled > 0)
    throw new Refusal('bad_request', 'The batch of blocks ends inside a block.');
}

function payloadLength(header: Buffer): number {
  const length = header.readUInt32BE(digestBytes + 1);
  if (length > maxBlockBytes) {
    throw new Refusal(
      'batch_too_large',
      `A block is at most ${maxBlockBytes} bytes, and this one is ${length}.`,
    );
  }
  return length;
}
