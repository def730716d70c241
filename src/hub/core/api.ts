import { OpenAPIHono } from '@hono/zod-openapi';
import type { Context } from 'hono';
import type { z } from 'zod';
import type { Endpoint, ParamsOf, ReplyOf } from '../../protocol/api/endpoint.ts';
import { deviceHeader } from '../../protocol/device.ts';
import type { Actor } from '../accounts/actor.ts';
import { authenticate, requireOwnOrg } from '../accounts/authenticate.ts';
import type { Hub } from './hub.ts';
import { describeEndpoint } from './openapi.ts';
import { bearerToken, bodyChunks, maxStrangerBodyBytes, parseInput, readJsonBody } from './request.ts';

export interface Call<E extends Endpoint, Caller> {
  hub: Hub;
  caller: Caller;
  params: ParamsOf<E>;
  query: E extends { query: z.ZodType } ? z.output<E['query']> : undefined;
  /** Parsed JSON, or for any other media type the bytes as they arrive, up to the endpoint's limit. */
  body: E extends { body: z.ZodType } ? z.output<E['body']> : AsyncIterable<Buffer>;
  context: Context;
}

export type Handler<E extends Endpoint, Caller> = (call: Call<E, Caller>) => Promise<ReplyOf<E> | Response>;

const defaultMaxBodyBytes = 1024 * 1024;
/** A caller sets the pace of its body. After a slower one it is identified again, in case it was revoked meanwhile. */
const identityHoldsMs = 250;

/** Serves endpoints. The caller is identified first, so that a stranger's body is never read. */
export class Api {
  readonly hub: Hub;
  readonly app = new OpenAPIHono();

  constructor(hub: Hub) {
    this.hub = hub;
  }

  /** For a session, personal token or project key of the organization in the path. The handler checks the role. */
  signedIn<E extends Endpoint>(endpoint: E, handler: Handler<E, Actor>): void {
    const identify = async (context: Context): Promise<Actor> => {
      const actor = await authenticate(this.hub, bearerToken(context), context.req.header(deviceHeader));
      const org = context.req.param('org');
      if (org !== undefined) requireOwnOrg(actor, org);
      return actor;
    };
    this.identified(endpoint, identify, handler);
  }

  /** For any other kind of caller, such as a cache. `identify` refuses those that it does not know. */
  identified<E extends Endpoint, Caller>(
    endpoint: E,
    identify: (context: Context) => Promise<Caller>,
    handler: Handler<E, Caller>,
  ): void {
    this.app.openAPIRegistry.registerPath(describeEndpoint(endpoint, { needsToken: true }));
    this.#serve(endpoint, identify, handler);
  }

  /** For anyone. */
  open<E extends Endpoint>(endpoint: E, handler: Handler<E, undefined>): void {
    this.app.openAPIRegistry.registerPath(describeEndpoint(endpoint, { needsToken: false }));
    const bounded = { maxBodyBytes: maxStrangerBodyBytes, ...endpoint };
    this.#serve<E, undefined>(bounded, () => Promise.resolve(undefined), handler);
  }

  #serve<E extends Endpoint, Caller>(
    endpoint: E,
    identify: (context: Context) => Promise<Caller>,
    handler: Handler<E, Caller>,
  ): void {
    this.app.on(endpoint.method, endpoint.path, async (context: Context) => {
      const { clock } = this.hub;
      const begunAt = clock.monotonic();
      let caller = await identify(context);
      const chunks = bodyChunks(context, endpoint.maxBodyBytes ?? defaultMaxBodyBytes);
      const query = endpoint.query && parseInput(endpoint.query, context.req.query());
      let body: unknown = chunks;
      if (typeof endpoint.body === 'object') {
        body = parseInput(endpoint.body, await readJsonBody(chunks));
        if (clock.monotonic() - begunAt > identityHoldsMs) caller = await identify(context);
      }
      const reply = await handler({
        hub: this.hub,
        caller,
        context,
        params: context.req.param(),
        query,
        body,
      } as Call<E, Caller>);
      if (reply instanceof Response) return reply;
      const accepted = endpoint.startsJob && (reply as { jobId?: string }).jobId;
      return context.json(reply as object, accepted ? 202 : 200);
    });
  }
}
