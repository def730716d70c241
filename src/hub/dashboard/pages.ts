import type { OpenAPIHono } from '@hono/zod-openapi';
import type { Context } from 'hono';
import type { Child } from 'hono/jsx';
import type { z } from 'zod';
import type { ParamsOf } from '../../protocol/api/endpoint.ts';
import type { Role } from '../../protocol/api/me.ts';
import { isRefusal, Refusal } from '../../protocol/refusal.ts';
import { hasRole, requireRole, type Actor } from '../accounts/actor.ts';
import { authenticate, reauthenticate } from '../accounts/authenticate.ts';
import { requireProject, type ReachedProject } from '../accounts/project-access.ts';
import type { Hub } from '../core/hub.ts';
import { refusalFor } from '../core/refusals.ts';
import { parseInput } from '../core/request.ts';
import { assets } from './assets/index.ts';
import { readCookie } from './cookies.ts';
import { guardPages } from './guard.ts';
import { parseForm, readForm, requireOwnForm, type RefusedForm } from './posted-form.ts';
import { entriesFor, redirect, refusalView, showView } from './respond.tsx';
import { asPagePath, pathTo, type NavEntry, type Outcome, type PagePath, type Visit } from './view.ts';

export interface PageRoute {
  path: PagePath;
  /** The least role that may ask. `anyone` needs no sign-in. The rule that the handler calls still checks its own. */
  role: Role | 'anyone';
  query?: z.ZodType;
  form?: z.ZodType;
}

type Parsed<Schema> = Schema extends z.ZodType ? z.output<Schema> : undefined;

export interface PageCall<R extends PageRoute> {
  hub: Hub;
  context: Context;
  actor: R['role'] extends 'anyone' ? undefined : Actor;
  params: ParamsOf<{ method: 'GET'; path: R['path']; summary: string; reply: string }>;
  query: Parsed<R['query']>;
  form: Parsed<R['form']>;
}

type PageHandler<R extends PageRoute> = (call: PageCall<R>) => Outcome | Promise<Outcome>;

export interface ProjectTab {
  /** The tab is at `/app/projects/:project/SLUG`. */
  slug: string;
  label: string;
  /** Lower comes first, and the first tab is where the project opens. */
  order: number;
  role: Role;
  query?: z.ZodType;
}

type TabCall<T extends ProjectTab> = Required<Visit> & { project: ReachedProject; query: Parsed<T['query']> };

/** Where capabilities add their dashboard pages. */
export class Pages {
  readonly #hub: Hub;
  readonly #app: OpenAPIHono;
  readonly #entries: NavEntry[] = [];
  readonly #tabs: ProjectTab[] = [];

  constructor(hub: Hub, app: OpenAPIHono) {
    this.#hub = hub;
    this.#app = app;
    app.use(
      '/app/*',
      guardPages((context) => this.#notFound(context)),
    );
    app.on('GET', ['/', '/app/'], (context) => redirect({ hub, context }, '/app'));
    for (const { path, mediaType, content } of Object.values(assets)) {
      const headers = { 'content-type': mediaType, 'cache-control': 'max-age=31536000, immutable' };
      app.get(path, (context) => context.body(content, 200, headers));
    }
  }

  nav(entry: NavEntry): void {
    this.#entries.push(entry);
  }

  /** A page. A refusal becomes a page that explains it. */
  get<const R extends PageRoute>(route: R, handler: PageHandler<R>): void {
    this.#app.get(route.path, (context) => {
      const path = asPagePath(context.req.path + new URL(context.req.url).search) ?? '/app';
      return this.#serve(context, route, path, async (visit) => {
        const outcome = await handler(callOf(visit, route, undefined));
        return this.#respond(visit, outcome, path, (context.env as { refused?: RefusedForm }).refused);
      });
    });
  }

  /** A form's action. After a refusal the form's page is shown again, with the message and what was typed. */
  post<const R extends PageRoute>(route: R, handler: PageHandler<R>): void {
    this.#app.post(route.path, (context) =>
      this.#serve(context, route, '/app', async (visit) => {
        const values = await readForm(visit);
        requireOwnForm(visit, values);
        if (visit.actor && route.role !== 'anyone') {
          visit.actor = await reauthenticate(this.#hub, visit.actor); // The form took as long as its sender liked.
          requireRole(visit.actor, route.role);
        }
        const page = asPagePath(values._page);
        try {
          const outcome = await handler(callOf(visit, route, route.form && parseForm(route.form, values)));
          return await this.#respond(visit, outcome, page ?? '/app');
        } catch (error) {
          if (!page) throw error;
          const refused = {
            action: new URL(context.req.url).pathname,
            values,
            refusal: refusalFor(error, this.#hub.log),
          };
          return this.#showAgain(context, page, refused);
        }
      }),
    );
  }

  /** A tab of a project's page. The handler gives its body, for a project that the actor can read. */
  projectTab<const T extends ProjectTab>(
    tab: T,
    handler: (call: TabCall<T>) => Promise<Child | Response>,
  ): void {
    this.#tabs.push(tab);
    this.#tabs.sort((a, b) => a.order - b.order);
    const route = {
      path: `/app/projects/:project/${tab.slug}`,
      role: tab.role as Role,
      query: tab.query,
    } as const;
    this.get(route, async ({ hub, context, actor, query }) => {
      const project = await requireProject(hub.db, actor, context.req.param('project') ?? '', 'read');
      const body = await handler({ hub, context, actor, project, query } as TabCall<T>);
      if (body instanceof Response) return body;
      const tabs = this.tabsOf(actor, project.id).map((each) => ({
        ...each,
        current: each.label === tab.label,
      }));
      return { title: project.name, back: { label: 'Projects', path: '/app/projects' }, tabs, body };
    });
  }

  tabsOf(actor: Actor, projectId: string): { label: string; path: PagePath }[] {
    return this.#tabs
      .filter((tab) => hasRole(actor.role, tab.role))
      .map(({ label, slug }) => ({ label, path: pathTo`/app/projects/${projectId}/${slug}` }));
  }

  homeOf(actor: Actor): PagePath | undefined {
    const entries = entriesFor(actor, this.#entries);
    return (entries.find((entry) => entry.home) ?? entries[0])?.path;
  }

  #notFound(context: Context): Promise<Response> {
    return this.#serve(context, { path: '/app', role: 'guest' }, '/app', () => {
      throw new Refusal('not_found', 'The dashboard has no such page.');
    });
  }

  async #serve(
    context: Context,
    route: PageRoute,
    path: PagePath,
    work: (visit: Visit) => Promise<Response>,
  ) {
    const visit: Visit = { hub: this.#hub, context };
    try {
      if (route.role !== 'anyone') {
        visit.actor = await signedInActor(visit);
        if (!visit.actor)
          return redirect(visit, path === '/app' ? '/app/sign-in' : pathTo`/app/sign-in?next=${path}`);
        requireRole(visit.actor, route.role);
      }
      return await work(visit);
    } catch (error) {
      const refusal = refusalFor(error, this.#hub.log);
      return showView(visit, refusalView(refusal), { path, entries: this.#entries, status: refusal.status });
    }
  }

  async #respond(visit: Visit, outcome: Outcome, path: PagePath, refused?: RefusedForm): Promise<Response> {
    if (outcome instanceof Response) return outcome;
    if ('title' in outcome) return showView(visit, outcome, { path, entries: this.#entries, refused });
    if (refused) throw refused.refusal;
    return redirect(visit, outcome.to ?? path, outcome.notice);
  }

  async #showAgain(context: Context, page: PagePath, refused: RefusedForm): Promise<Response> {
    const request = new Request(new URL(page, context.req.url), {
      headers: context.req.header() as Record<string, string>,
    });
    return this.#app.fetch(request, { ...context.env, refused });
  }
}

function callOf<R extends PageRoute>(visit: Visit, route: R, form: unknown): PageCall<R> {
  const { req } = visit.context;
  // A filter form sends its empty fields too.
  const filled = Object.entries(req.query()).filter(([, value]) => value !== '');
  const query = route.query && parseInput(route.query, Object.fromEntries(filled));
  return { ...visit, params: req.param(), query, form } as PageCall<R>;
}

async function signedInActor(visit: Visit): Promise<Actor | undefined> {
  const token = readCookie(visit, 'session');
  if (!token) return undefined;
  try {
    const actor = await authenticate(visit.hub, token);
    return actor.credentialKind === 'session' ? actor : undefined;
  } catch (error) {
    if (isRefusal(error) && error.status === 401) return undefined;
    throw error;
  }
}
