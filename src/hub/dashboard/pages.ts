import type { OpenAPIHono } from '@hono/zod-openapi';
import type { Hub } from '../core/hub.ts';

/** Where capabilities add their dashboard pages. */
export class Pages {
  readonly hub: Hub;
  readonly app: OpenAPIHono;

  constructor(hub: Hub, app: OpenAPIHono) {
    this.hub = hub;
    this.app = app;
  }
}
