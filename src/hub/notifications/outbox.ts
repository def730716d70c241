import type { Hub } from '../core/hub.ts';
import type { Db } from '../db/database.ts';
import { newId } from '../db/ids.ts';
import { composeLetter, type Letter } from './letter.tsx';

/** Has a letter sent once the transaction commits. False if the hub has no mail server. */
export async function queueMail(
  hub: Hub,
  tx: Db,
  to: { orgId: string; userId: string },
  letter: Letter,
): Promise<boolean> {
  if (!hub.settings.mail) return false;
  const now = hub.clock.now();
  await tx
    .insertInto('outbox')
    .values({
      id: newId('mail'),
      org_id: to.orgId,
      user_id: to.userId,
      ...composeLetter(letter),
      created_at: now,
      due_at: now,
      attempts: 0,
    })
    .execute();
  return true;
}
