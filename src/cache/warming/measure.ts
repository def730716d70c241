import type { Content } from '../../protocol/manifest.ts';
import type { Chain } from './listing.ts';

/** What the store spends on a file besides its bytes, roughly. It matters for projects of tiny files. */
const overheadBytesPerFile = 200;

/** The size of a pin, as of some pages of a chain. */
export class Measure {
  readonly chainId: string;
  readonly pages: number;
  /** False when it was built on an earlier one, and so still counts files that have been replaced. */
  readonly exact: boolean;
  totalBytes: number;
  /** The room that it takes. Identical files count once. */
  needBytes: number;

  constructor(chain: Chain, earlier?: Measure) {
    this.chainId = chain.id;
    this.pages = chain.cursors.length;
    this.exact = !earlier;
    this.totalBytes = earlier?.totalBytes ?? 0;
    this.needBytes = earlier?.needBytes ?? 0;
  }

  /** Passes the files on as it counts them. */
  async *count(files: AsyncIterable<Content[]>): AsyncGenerator<Content[]> {
    const seen = new Set<number>(); // The end of each id is enough, and takes a quarter of the memory.
    for await (const contents of files) {
      for (const { root, size } of contents) {
        const mark = Number.parseInt(root.slice(-12), 16);
        this.totalBytes += size;
        if (!seen.has(mark)) this.needBytes += size + overheadBytesPerFile;
        seen.add(mark);
      }
      yield contents;
    }
  }
}
