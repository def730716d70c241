import { backoffMs } from '../../base/backoff.ts';
import { dayMs, hourMs, minuteMs } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { printable } from '../../base/format.ts';
import { recordEvent } from '../activity/record.ts';
import type { Chore } from '../core/background.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import type { Tables } from '../db/database.ts';
import { isRefusedForGood, longestSendMs, sendBySmtp } from './smtp.ts';

const retryBackoff = { firstMs: minuteMs, longestMs: hourMs };
const giveUpAfterMs = 3 * dayMs;
/** Longer than any send, so another replica takes a mail over only from one that died. */
const claimMs = longestSendMs + 3 * minuteMs;

type Claimed = Tables['outbox'] & { email: string; removed_at: number | null };

export const deliverMail: Chore = {
  name: 'deliver-mail',
  async run(hub, signal) {
    const settings = hub.settings.mail;
    while (settings && !signal.aborted) {
      const mail = await claimNext(hub);
      if (!mail) return;
      const { id, email, subject, text, html } = mail;
      try {
        if (mail.removed_at === null)
          await sendBySmtp(settings, { id, to: email, subject, text, html }, signal);
      } catch (error) {
        await recordFailure(hub, mail, error);
        continue;
      }
      await hub.db.deleteFrom('outbox').where('id', '=', id).execute();
    }
  },
};

async function claimNext(hub: Hub): Promise<Claimed | undefined> {
  for (;;) {
    const now = hub.clock.now();
    const mail = await hub.db
      .selectFrom('outbox')
      .innerJoin('users', 'users.id', 'outbox.user_id')
      .selectAll('outbox')
      .select(['users.email', 'users.removed_at'])
      .where('due_at', '<=', now)
      .orderBy('due_at')
      .limit(1)
      .executeTakeFirst();
    if (!mail) return undefined;
    const attempts = mail.attempts + 1;
    const { numUpdatedRows } = await hub.db
      .updateTable('outbox')
      .set({ due_at: now + claimMs, attempts })
      .where((row) => row.and({ id: mail.id, attempts: mail.attempts }))
      .executeTakeFirst();
    if (numUpdatedRows > 0) return { ...mail, attempts };
  }
}

async function recordFailure(hub: Hub, mail: Claimed, error: unknown): Promise<void> {
  const { id, email, attempts, org_id: orgId } = mail;
  const reason = printable(messageOf(error)).slice(0, 500);
  const now = hub.clock.now();
  const final = isRefusedForGood(error) || now - mail.created_at >= giveUpAfterMs;
  hub.log.warn(
    { to: email, attempts, reason },
    final ? 'gave up on a mail' : 'could not send a mail; will try again',
  );
  if (!final) {
    const due_at = now + Math.round(backoffMs(attempts, retryBackoff));
    await hub.db.updateTable('outbox').set({ due_at, last_error: reason }).where('id', '=', id).execute();
    return;
  }
  await changeOrg(hub, orgId, async (tx) => {
    await tx.deleteFrom('outbox').where('id', '=', id).execute();
    await recordEvent(
      hub,
      tx,
      { orgId },
      { kind: 'mail.failed', summary: `Gave up on a mail to ${email}`, detail: reason },
    );
  });
}
