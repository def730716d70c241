import { createCipheriv, hash } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** An empty folder that is removed when the test ends, after whatever the test started later has stopped. */
export function scratchFolder() {
  const path = mkdtempSync(join(tmpdir(), 'oc-'));
  onTestFinished(() => rm(path, { recursive: true, force: true, maxRetries: 5 }));
  return path;
}

/** Bytes that do not compress, the same for the same seed. */
export function seededBytes(seed: string | number, length: number) {
  const key = hash('sha256', String(seed), 'buffer');
  return createCipheriv('aes-256-ctr', key, Buffer.alloc(16)).update(Buffer.alloc(length));
}
