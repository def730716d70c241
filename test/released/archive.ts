import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { constants, zstdCompressSync, zstdDecompressSync } from 'node:zlib';

// An archive is zstd over JSON: each file's bytes in base64, by path.

export function pack(folder: string) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .map((path) => [relative(folder, path), readFileSync(path, 'base64')]);
  return zstdCompressSync(JSON.stringify(Object.fromEntries(files)), {
    params: { [constants.ZSTD_c_compressionLevel]: 15 },
  });
}

export function unpack(archive: Buffer, folder: string) {
  for (const [path, bytes] of Object.entries<string>(JSON.parse(zstdDecompressSync(archive).toString()))) {
    mkdirSync(dirname(join(folder, path)), { recursive: true, mode: 0o700 });
    writeFileSync(join(folder, path), bytes, { encoding: 'base64', mode: 0o600 });
  }
}
