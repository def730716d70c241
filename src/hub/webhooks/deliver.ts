import type { Updateable } from 'kysely';
import { Webhook as Signer } from 'standardwebhooks';
import { backoffMs } from '../../base/backoff.ts';
import { hourMs, minuteMs, secondMs } from '../../base/clock.ts';
import { messageOf, systemCode } from '../../base/errors.ts';
import { version } from '../../base/version.ts';
import { isRefusal } from '../../protocol/refusal.ts';
import { describeEvent } from '../activity/feed.ts';
import type { Chore } from '../core/background.ts';
import { changeOrg, type Hub } from '../core/hub.ts';
import type { Db, Tables } from '../db/database.ts';
import { notify } from '../notifications/notify.ts';
import { recordWebhookEvent, type WebhookRow } from './manage.ts';
import { parseTarget, post } from './target.ts';

const requestLimitMs = 15 * secondMs;
const leaseMs = minuteMs;
/** One slow receiver holds up the others for this long at most, plus one request. */
const turnMs = 5 * secondMs;
const eventsPerTurn = 500;
const webhooksAtOnce = 50;
const retryBackoff = { firstMs: 5 * secondMs, longestMs: 6 * hourMs };
/** With the backoff above, about two days of failing. */
export const failuresBeforeDisabling = 22;

/** Sends each webhook its events in order. The cursor moves only after a 2xx, so each arrives at least once. */
export const deliverWebhooks: Chore = {
  name: 'webhooks',
  async run(hub, signal) {
    const due = await hub.db
      .selectFrom('webhooks')
      .innerJoin('event_counters', 'event_counters.org_id', 'webhooks.org_id')
      .selectAll('webhooks')
      .where('disabled_at', 'is', null)
      .where('due_at', '<=', hub.clock.now())
      .whereRef('delivered_through', '<', 'last_number')
      .orderBy('due_at')
      .limit(webhooksAtOnce)
      .execute();
    await Promise.all(due.map((webhook) => takeTurn(hub, webhook, signal)));
  },
};

/** The row as changed, or undefined if another replica or an owner has changed it since it was read. */
function changeIfUnmoved(
  db: Db,
  seen: WebhookRow,
  columns: Updateable<WebhookRow>,
): Promise<WebhookRow | undefined> {
  return db
    .updateTable('webhooks')
    .set(columns)
    .where((row) => row.and({ id: seen.id, due_at: seen.due_at, delivered_through: seen.delivered_through }))
    .returningAll()
    .executeTakeFirst();
}

async function takeTurn(hub: Hub, due: WebhookRow, signal: AbortSignal): Promise<void> {
  let webhook = await changeIfUnmoved(hub.db, due, { due_at: hub.clock.now() + leaseMs });
  if (!webhook) return;
  const events = await hub.db
    .selectFrom('events')
    .selectAll()
    .where('org_id', '=', webhook.org_id)
    .where('number', '>', webhook.delivered_through)
    .orderBy('number')
    .limit(eventsPerTurn)
    .execute();

  const endsAt = hub.clock.monotonic() + turnMs;
  for (const event of events) {
    const fault = await send(hub, webhook, event, signal);
    if (fault && signal.aborted) break;
    if (fault) return recordFailure(hub, webhook, fault);
    const delivered = {
      delivered_through: event.number,
      failures: 0,
      last_error: null,
      last_delivered_at: hub.clock.now(),
    };
    webhook = await changeIfUnmoved(hub.db, webhook, delivered);
    if (!webhook) return;
    if (hub.clock.monotonic() >= endsAt) break;
  }
  await changeIfUnmoved(hub.db, webhook, { due_at: hub.clock.now() });
  if (events.length > 0) hub.background.wake(deliverWebhooks.name);
}

/** Gives the reason if the receiver did not accept the event. */
async function send(
  hub: Hub,
  webhook: WebhookRow,
  event: Tables['events'],
  signal: AbortSignal,
): Promise<string | undefined> {
  const now = hub.clock.now();
  const data = describeEvent(event);
  const body = JSON.stringify({
    type: data.kind,
    timestamp: data.occurredAt,
    data: { orgId: event.org_id, ...data },
  });
  // A hub restored from a backup uses numbers again, so the time is part of the id.
  const id = `msg_${event.org_id}_${event.number}_${event.occurred_at}`;
  const secrets =
    webhook.old_secret && now < (webhook.old_secret_until ?? 0)
      ? [webhook.secret, webhook.old_secret]
      : [webhook.secret];
  const headers = {
    'content-type': 'application/json',
    'user-agent': `office-cache/${version}`,
    'webhook-id': id,
    'webhook-timestamp': String(Math.floor(now / secondMs)),
    'webhook-signature': secrets.map((secret) => new Signer(secret).sign(id, new Date(now), body)).join(' '),
  };

  const deadline = AbortSignal.timeout(requestLimitMs);
  try {
    const status = await post(
      parseTarget(webhook.url, hub.settings.webhookHosts),
      headers,
      body,
      AbortSignal.any([signal, deadline]),
    );
    if (status >= 200 && status < 300) return undefined;
    return `It answered HTTP ${status}${status >= 300 && status < 400 ? ', and redirects are not followed' : ''}.`;
  } catch (error) {
    if (isRefusal(error)) return `${error.code}: ${error.message}`;
    return deadline.aborted
      ? `It did not answer within ${requestLimitMs / secondMs} s.`
      : `It could not be reached (${systemCode(error) ?? messageOf(error)}).`;
  }
}

async function recordFailure(hub: Hub, webhook: WebhookRow, fault: string): Promise<void> {
  const now = hub.clock.now();
  const failures = webhook.failures + 1;
  const disabled_at = failures >= failuresBeforeDisabling ? now : null;
  const due_at = now + Math.round(backoffMs(failures, retryBackoff));
  const orgId = webhook.org_id;
  await changeOrg(hub, orgId, async (tx) => {
    const changed = await changeIfUnmoved(tx, webhook, { failures, last_error: fault, due_at, disabled_at });
    if (!changed || disabled_at === null) return;
    await recordWebhookEvent(hub, tx, { orgId }, webhook, 'disabled');
    await notify(hub, tx, {
      orgId,
      to: { role: 'owner' },
      kind: 'webhook-disabled',
      key: `${webhook.id}:${now}`,
      subject: `The webhook to ${new URL(webhook.url).host} was disabled`,
      text: `It failed ${failures} times in a row. ${fault}\nMend the receiver and re-enable the webhook, and it goes on from where it stopped.`,
      link: '/app/settings/webhooks',
    });
  });
}
