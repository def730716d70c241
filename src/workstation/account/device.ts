import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { link, rm } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { systemCode } from '../../base/errors.ts';
import { syncFolder } from '../../base/files.ts';
import { createIdentity, identityFromSeed, type Identity } from '../../protocol/identity.ts';
import { Refusal } from '../../protocol/refusal.ts';
import { readStored, store } from '../stored.ts';

const deviceSchema = z.object({ seed: z.hex().length(64) });

export const deviceKeyPath = (home: string): string => join(home, 'device.json');

export const machineLabel = (): string => hostname().slice(0, 200);

/** This device's key, made on first use. Commands that start together all get the same one. */
export async function deviceIdentity(home: string): Promise<Identity> {
  const path = deviceKeyPath(home);
  if (!existsSync(path)) await createKey(home);
  const saved = await readStored(path, deviceSchema);
  if (!saved) {
    throw new Refusal(
      'config_parse_error',
      `The device key in ${path} is damaged. Remove it and sign in again.`,
    );
  }
  return identityFromSeed(Buffer.from(saved.seed, 'hex'));
}

async function createKey(home: string): Promise<void> {
  const draft = join(home, `device.${randomUUID()}.tmp`);
  await store(draft, { seed: createIdentity().seed.toString('hex') });
  try {
    await link(draft, deviceKeyPath(home)); // Unlike a rename, it fails if another command came first.
  } catch (error) {
    if (systemCode(error) !== 'EEXIST') throw error;
  } finally {
    await rm(draft);
  }
  await syncFolder(home);
}
