import { randomBytes } from 'node:crypto';
import type { Db } from '../db/database.ts';

// A pack is one blob: a run of block records, exactly as they travel. Its name gives its tier, the time that it
// was begun and its format, as in `hot/1799236800000-3f9c….v1`.

export const tiers = ['hot', 'cold'] as const;
export type Tier = (typeof tiers)[number];

export function newPackName(tier: Tier, begunAt: number): string {
  return `${tier}/${begunAt}-${randomBytes(8).toString('hex')}.v1`;
}

export function tierOf(pack: string): Tier {
  return pack.startsWith('cold/') ? 'cold' : 'hot';
}

/** Each tier is one prefix in the blob store, so that an operator can put the cold one on cheaper storage. */
export function packKey(projectId: string, pack: string): string {
  return pack.replace('/', `/${projectId}/`);
}

export async function addPack(tx: Db, projectId: string, name: string, size: number): Promise<void> {
  await tx.insertInto('packs').values({ project_id: projectId, name, size }).execute();
  await countStoredBytes(tx, projectId, size);
}

export async function countStoredBytes(tx: Db, projectId: string, bytes: number): Promise<void> {
  await tx
    .updateTable('projects')
    .set((row) => ({ stored_bytes: row('stored_bytes', '+', bytes) }))
    .where('id', '=', projectId)
    .execute();
}
