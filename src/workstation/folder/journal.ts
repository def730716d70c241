import { open } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import { readIfPresent, writeDurably } from '../../base/files.ts';
import { sum } from '../../base/lists.ts';

// A line is a CRC-32 in hex, then "+" if its transaction goes on or "." if it ends there, then JSON.

const checksumLength = 8;
const newline = 10;

const checksumOf = (body: Buffer): string => crc32(body).toString(16).padStart(checksumLength, '0');

/** Only one record at a time is held as an object or as text. */
function encode(records: Iterable<unknown>): Buffer[] {
  const bodies = Array.from(records, (record) => Buffer.from(`+${JSON.stringify(record)}`));
  bodies.at(-1)?.write('.');
  return bodies.flatMap((body) => [Buffer.from(checksumOf(body)), body, Buffer.of(newline)]);
}

/** A file of transactions, each a list of JSON records. After a crash, each is there whole or not at all. */
export class Journal<Record> {
  readonly #path: string;
  #soundBytes = 0;

  constructor(path: string) {
    this.#path = path;
  }

  get isEmpty(): boolean {
    return this.#soundBytes === 0;
  }

  /** The records of every transaction up to the first that is cut or damaged. */
  async read(): Promise<Record[]> {
    const bytes = (await readIfPresent(this.#path)) ?? Buffer.alloc(0);
    const records: Record[] = [];
    let whole = 0;
    for (let start = 0, end; (end = bytes.indexOf(newline, start)) >= 0; start = end + 1) {
      const body = bytes.subarray(start + checksumLength, end);
      if (bytes.toString('latin1', start, start + checksumLength) !== checksumOf(body)) break;
      records.push(JSON.parse(body.toString('utf8', 1)) as Record);
      if (body.toString('latin1', 0, 1) === '.') [whole, this.#soundBytes] = [records.length, end + 1];
    }
    return records.slice(0, whole);
  }

  async append(records: Iterable<Record>): Promise<void> {
    const bytes = Buffer.concat(encode(records));
    await using file = await open(this.#path, 'r+');
    await file.truncate(this.#soundBytes);
    for (let done = 0; done < bytes.length;) {
      done += (await file.write(bytes, done, bytes.length - done, this.#soundBytes + done)).bytesWritten;
    }
    await file.datasync();
    this.#soundBytes += bytes.length;
  }

  async replace(records: Iterable<Record>): Promise<void> {
    const parts = encode(records);
    await writeDurably(this.#path, parts, 0o666);
    this.#soundBytes = sum(parts.map(({ length }) => length));
  }
}
