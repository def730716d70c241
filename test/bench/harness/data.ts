import { createCipheriv, createHash, hash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { open, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { runProcess } from './processes.ts';

export const MiB = 2 ** 20;
export const GiB = 2 ** 30;

/** Gives the next bytes of a stream that does not compress, the same for the same seed. */
export function noise(seed: string) {
  const cipher = createCipheriv('aes-256-ctr', hash('sha256', seed, 'buffer'), Buffer.alloc(16));
  return (length: number) => cipher.update(Buffer.alloc(length));
}

export async function writeNoise(path: string, bytes: number, seed = path) {
  const next = noise(seed);
  await using file = await open(path, 'w');
  for (let left = bytes; left > 0; left -= 8 * MiB) await file.writeFile(next(Math.min(left, 8 * MiB)));
}

export async function sha256Of(path: string) {
  const digest = createHash('sha256');
  await pipeline(createReadStream(path, { highWaterMark: MiB }), digest);
  return digest.digest('hex');
}

/** Removes what a run wrote and waits for the disk, so that the next run does not pay for it. */
export async function clearAway(...paths: string[]) {
  for (const path of paths) await rm(path, { recursive: true, force: true });
  await runProcess(['sync']);
}
