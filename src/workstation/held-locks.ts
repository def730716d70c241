import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { CallOptions } from '../hub-client/hub-client.ts';
import { listLocks, lockSchema, type Lock } from '../protocol/api/locks.ts';
import type { Account } from './account/account.ts';
import { recordPath } from './account/home.ts';
import type { Binding } from './folder/folder.ts';
import { readStored, store } from './stored.ts';

const savedSchema = z.object({ locks: z.array(lockSchema) });

const pathOf = (home: string, { hubKey, projectId }: Binding): string =>
  recordPath(home, 'locks', hubKey, projectId);

/** The locks that this device held in a project when the hub was last asked. */
export async function savedLocks(home: string, binding: Binding): Promise<Lock[]> {
  return (await readStored(pathOf(home, binding), savedSchema))?.locks ?? [];
}

/** Asks the hub which locks this device holds in a project, and saves the answer for a day when it is away. */
export async function fetchLocks(
  account: Account,
  binding: Binding,
  options: CallOptions = {},
): Promise<Lock[]> {
  const { home } = account.settings;
  const locks: Lock[] = [];
  for (let after: string | null | undefined; after !== null;) {
    const query = { heldBy: 'me' as const, after };
    const page = await account.hub.call(listLocks, {
      ...options,
      params: { project: binding.projectId },
      query,
    });
    // A checkout is its user's on every device.
    locks.push(
      ...page.items.filter(
        ({ kind, device }) => kind === 'checkout' || device?.peerId === account.device.peerId,
      ),
    );
    after = page.next;
  }
  const lasting = locks.filter(({ kind }) => kind !== 'write');
  if (!isDeepStrictEqual(lasting, await savedLocks(home, binding)))
    await store(pathOf(home, binding), { locks: lasting });
  return locks;
}
