import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { z } from 'zod';
import { HubClient } from '../../hub-client/hub-client.ts';
import { deliverPurgeReceipt, listPurgeOrders } from '../../protocol/api/purges.ts';
import type { PeerId } from '../../protocol/identity.ts';
import {
  signedPurgeInquiry,
  signedPurgeOrder,
  signedPurgeReceipt,
  type PurgeOrder,
} from '../../protocol/purge.ts';
import { isRefusal } from '../../protocol/refusal.ts';
import { sign, verify } from '../../protocol/signed.ts';
import { pinnedHubKey } from '../account/account.ts';
import { deviceIdentity, machineLabel } from '../account/device.ts';
import { recordPath } from '../account/home.ts';
import { forgetPasses } from '../account/passes.ts';
import { registeredFolders } from '../account/register.ts';
import { readBinding } from '../folder/folder.ts';
import { readStored, store } from '../stored.ts';
import type { PurgeCounts } from './purge-folder.ts';

export interface FolderPurge extends PurgeCounts {
  root: string;
  reason: string;
}

export interface PurgeWatch {
  /** Called for each folder that was emptied because this device has lost access to its project. */
  onPurge?: (purge: FolderPurge) => void;
}

const countsSchema = z.object({ filesRemoved: z.number(), bytesRemoved: z.number(), filesKept: z.number() });
const patience = { attempts: 1, idleMs: 3000 };

/**
 * Carries out the purge orders that the hub has signed for this device, and delivers a receipt for each. It
 * needs no session. An order that cannot be fetched or finished now waits for the next contact.
 */
export async function applyPurges(home: string, hubUrl: string, watch: PurgeWatch): Promise<void> {
  const hubKey = await pinnedHubKey(home, hubUrl);
  if (!hubKey) return;
  const device = await deviceIdentity(home);
  const hub = new HubClient({ url: hubUrl });
  const nonce = randomUUID();
  try {
    const inquiry = await sign(signedPurgeInquiry, { nonce }, device);
    for (const signed of (await hub.call(listPurgeOrders, { body: { inquiry }, ...patience })).orders) {
      const order = await verify(signedPurgeOrder, signed, hubKey);
      if (order.device !== device.peerId || order.answered !== nonce) continue;
      const tallyPath = recordPath(home, 'receipts', hubKey, order.id);
      await forgetPasses(
        home,
        (pass) => pass.hubUrl === hubUrl && covers(order, pass.orgId, pass.project.id),
      );
      const counts = await purgeFolders({ home, hubKey, order, tallyPath }, watch);
      if (!counts) continue;
      const fields = { orderId: order.id, machineLabel: machineLabel(), keysDestroyed: 0, blocksRemoved: 0 };
      const receipt = await sign(signedPurgeReceipt, { ...fields, ...counts }, device);
      await hub.call(deliverPurgeReceipt, { body: { receipt }, ...patience });
      await rm(tallyPath, { force: true });
    }
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
}

function covers(order: PurgeOrder, orgId: string, projectId: string): boolean {
  return order.orgId === orgId && (order.projectIds?.includes(projectId) ?? true);
}

/** The order's counts, earlier attempts included, or `undefined` while a folder is busy or unusable. */
async function purgeFolders(
  { home, hubKey, order, tallyPath }: { home: string; hubKey: PeerId; order: PurgeOrder; tallyPath: string },
  { onPurge }: PurgeWatch,
): Promise<PurgeCounts | undefined> {
  const { purgeFolder } = await import('./purge-folder.ts');
  const tally = (await readStored(tallyPath, countsSchema)) ?? {
    filesRemoved: 0,
    bytesRemoved: 0,
    filesKept: 0,
  };
  let finished = true;
  for (const { root, file, ...registered } of await registeredFolders(home)) {
    if (registered.hubKey !== hubKey || !covers(order, registered.orgId, registered.projectId)) continue;
    try {
      const binding = await readBinding(root);
      if (binding?.projectId === registered.projectId) {
        const counts = await purgeFolder(root, binding, home, order.epoch);
        for (const field of countsSchema.keyof().options) tally[field] += counts[field];
        await store(tallyPath, tally);
        onPurge?.({ root, reason: order.reason, ...counts });
      }
      await rm(file, { force: true });
    } catch (error) {
      if (!isRefusal(error)) throw error;
      finished = false;
    }
  }
  return finished ? tally : undefined;
}
