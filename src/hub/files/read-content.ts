import type { BlockId } from '../../protocol/block.ts';
import { walkContent, type Content } from '../../protocol/manifest.ts';
import { Refusal } from '../../protocol/refusal.ts';
import type { Hub } from '../core/hub.ts';
import { maxRunBytes, readBlocks } from './read-blocks.ts';
import { rowsPerStatement } from './state.ts';

/** A file's verified bytes, in order. */
export async function* readContent(hub: Hub, projectId: string, content: Content): AsyncGenerator<Buffer> {
  async function read(ids: BlockId[]): Promise<Buffer[]> {
    const blocks = await readBlocks(hub, projectId, ids);
    return ids.map((id) => {
      const bytes = blocks.get(id);
      if (bytes) return bytes;
      throw new Refusal(
        'chunk_missing',
        `The hub has lost block ${id}. Ask its operator to run office-cache hub verify.`,
      );
    });
  }

  let ids: BlockId[] = [];
  let bytes = 0;
  for await (const part of walkContent(content, async (id) => Buffer.concat(await read([id])))) {
    if (part.depth > 0) continue;
    if (bytes + part.size > maxRunBytes || ids.length === rowsPerStatement) {
      yield* await read(ids);
      ids = [];
      bytes = 0;
    }
    ids.push(part.root);
    bytes += part.size;
  }
  yield* await read(ids);
}
