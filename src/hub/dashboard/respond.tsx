import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { minuteMs } from '../../base/clock.ts';
import type { Refusal } from '../../protocol/refusal.ts';
import { hasRole, type Actor } from '../accounts/actor.ts';
import { ButtonLink, Empty } from './components/index.ts';
import { dropCookie, readCookie, writeCookie } from './cookies.ts';
import { Layout } from './layout.tsx';
import { PageContext } from './page-context.ts';
import { formToken, type RefusedForm } from './posted-form.ts';
import { renderHtml } from './render.ts';
import { navSections, type NavEntry, type PagePath, type View, type Visit } from './view.ts';

/** Keeps the cookie under a browser's 4 kB in any script. */
const maxNoticeCharacters = 400;

/** The path under which a proxy serves the hub, or nothing. */
function basePath({ hub }: Visit): string {
  return hub.settings.publicUrl ? new URL(hub.settings.publicUrl).pathname.replace(/\/$/, '') : '';
}

export function redirect(visit: Visit, to: PagePath, notice?: string): Response {
  if (notice) writeCookie(visit, 'notice', notice.slice(0, maxNoticeCharacters).toWellFormed(), minuteMs);
  return visit.context.redirect(basePath(visit) + to, 303);
}

function takeNotice(visit: Visit): string | undefined {
  const notice = visit.context.req.header('x-live-region') ? undefined : readCookie(visit, 'notice');
  if (notice) dropCookie(visit, 'notice');
  return notice;
}

export function entriesFor(actor: Actor, entries: readonly NavEntry[]): NavEntry[] {
  const place = (entry: NavEntry) => navSections.indexOf(entry.section);
  return entries
    .filter((entry) => hasRole(actor.role, entry.role))
    .sort((a, b) => place(a) - place(b) || a.order - b.order);
}

export async function showView(
  visit: Visit,
  view: View,
  page: { path: PagePath; entries: readonly NavEntry[]; refused?: RefusedForm; status?: number },
): Promise<Response> {
  const { hub, context, actor } = visit;
  const { path, refused } = page;
  const navigation = actor
    ? await Promise.all(
        entriesFor(actor, page.entries).map(async (entry) => ({
          ...entry,
          // A count that fails must not take the page with it, least of all the page that reports a failure.
          waiting: (await entry.count?.(hub, actor).catch(() => 0)) ?? 0,
        })),
      )
    : [];
  const html = renderHtml(
    <PageContext.Provider value={{ path, nowMs: hub.clock.now(), formToken: formToken(visit), refused }}>
      <Layout view={view} actor={actor} navigation={navigation} notice={takeNotice(visit)} />
    </PageContext.Provider>,
  );
  // JSX escapes the quotes in text, so this matches attributes only.
  const based = html.replace(/ (?:href|src|action|data-src)="(?=\/app)/g, (start) => start + basePath(visit));
  const status = (page.status ?? refused?.refusal.status ?? 200) as ContentfulStatusCode;
  return context.html(`<!doctype html>${based}`, status);
}

const refusalTitles: Record<number, string> = {
  403: 'Not allowed',
  404: 'Not found',
  410: 'No longer here',
  500: 'Something went wrong',
};

export function refusalView(refusal: Refusal): View {
  return {
    title: refusalTitles[refusal.status ?? 500] ?? 'That did not work',
    body: (
      <Empty icon="alert" title={refusal.message}>
        <ButtonLink to="/app">Go to the dashboard</ButtonLink>
      </Empty>
    ),
  };
}
