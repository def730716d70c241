import { dayMs, hourMs, isoTime, minuteMs } from '../../base/clock.ts';
import { Refusal } from '../../protocol/refusal.ts';
import type { Hub } from '../core/hub.ts';
import type { Db, Tables } from '../db/database.ts';
import { hasRole } from './actor.ts';
import { hashSecret, mintSecret } from './secrets.ts';
import type { LinkPurpose } from './tables.ts';

const kinds = {
  invitation: { page: '/app/join', lifeMs: 7 * dayMs },
  password: { page: '/app/join', lifeMs: hourMs },
  'sign-in': { page: '/app/enter', lifeMs: 15 * minuteMs },
};

export interface IssuedLink {
  url: string;
  expiresAt: string;
}

/** Makes a single-use link for a person, in place of any earlier one of the same purpose. */
export async function issueLink(
  hub: Hub,
  tx: Db,
  link: { purpose: LinkPurpose; userId: string; madeBy: string | null; hubUrl: string },
): Promise<IssuedLink> {
  const { page, lifeMs } = kinds[link.purpose];
  const { secret, secretHash } = mintSecret('oclnk');
  const slot = { user_id: link.userId, purpose: link.purpose };
  const expires_at = hub.clock.now() + lifeMs;
  await tx
    .deleteFrom('account_links')
    .where((row) => row.and(slot))
    .execute();
  await tx
    .insertInto('account_links')
    .values({ ...slot, secret_hash: secretHash, made_by: link.madeBy, expires_at })
    .execute();
  return { url: `${link.hubUrl}${page}?code=${secret}`, expiresAt: isoTime(expires_at) };
}

export type LinkHolder = Tables['users'] & { org_name: string };

/** Whom a link is for. It holds only while its maker could still make it. */
export async function requireLink(
  hub: Hub,
  db: Db,
  code: string,
  purposes: LinkPurpose[],
): Promise<LinkHolder> {
  const row = await db
    .selectFrom('account_links as links')
    .innerJoin('users', 'users.id', 'links.user_id')
    .innerJoin('orgs', 'orgs.id', 'users.org_id')
    .leftJoin('users as makers', (join) =>
      join.onRef('makers.id', '=', 'links.made_by').on('makers.removed_at', 'is', null),
    )
    .selectAll('users')
    .select(['orgs.name as org_name', 'links.made_by', 'makers.role as maker_role'])
    .where('links.secret_hash', '=', hashSecret(code))
    .where('links.purpose', 'in', purposes)
    .where('links.expires_at', '>', hub.clock.now())
    .where('users.removed_at', 'is', null)
    .executeTakeFirst();
  if (row?.made_by === null) return row;
  if (row?.maker_role && hasRole(row.maker_role, 'admin') && hasRole(row.maker_role, row.role)) return row;
  throw new Refusal(
    'invite_unavailable',
    'This link was used, was withdrawn or has expired. Ask for a new one.',
  );
}

/** `requireLink`, after which the link is spent. Call it inside `changeOrg`. */
export async function spendLink(
  hub: Hub,
  tx: Db,
  code: string,
  purposes: LinkPurpose[],
): Promise<LinkHolder> {
  const holder = await requireLink(hub, tx, code, purposes);
  await tx.deleteFrom('account_links').where('secret_hash', '=', hashSecret(code)).execute();
  return holder;
}
