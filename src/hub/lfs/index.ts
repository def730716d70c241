import * as endpoints from '../../protocol/api/lfs.ts';
import type { Api } from '../core/api.ts';
import type { Capability } from '../core/capability.ts';
import { publicUrlOf } from '../core/request.ts';
import { answerBatch } from './batch.ts';
import { lfsCaller, speakLfs } from './callers.ts';
import { sendObject } from './download.ts';
import { createLock, findLocks, unlock, verifyLocks } from './locks.ts';
import { listObjects, removeObject } from './manage.ts';
import { lfsPages } from './page.tsx';
import { replyWhenDone } from './slow-reply.ts';
import { linkObject, receiveObject } from './store.ts';
import { migrations } from './tables.ts';

function gitLfsRoutes(api: Api): void {
  const byToken = lfsCaller(api.hub);
  api.app.use('/orgs/:org/projects/:project/lfs/*', speakLfs);
  api.identified(endpoints.lfsBatch, byToken, ({ hub, caller, params, body, context }) =>
    answerBatch(hub, caller, { projectRef: params.project, hubUrl: publicUrlOf(hub, context) }, body),
  );
  api.identified(endpoints.lfsDownload, lfsCaller(api.hub, 'download'), ({ hub, caller, params, context }) =>
    sendObject(hub, context, caller, params),
  );
  api.identified(
    endpoints.lfsUpload,
    lfsCaller(api.hub, 'upload'),
    ({ hub, caller, params, query, body, context }) => {
      const size = query.size ?? Number(context.req.header('content-length'));
      return receiveObject(hub, caller, params.project, { oid: params.oid, size }, body);
    },
  );

  api.identified(endpoints.lfsCreateLock, byToken, async ({ hub, caller, params, body, context }) =>
    context.json({ lock: await createLock(hub, caller, params.project, body.path) }, 201),
  );
  api.identified(endpoints.lfsListLocks, byToken, ({ hub, caller, params, query }) =>
    findLocks(hub, caller, params.project, query),
  );
  api.identified(endpoints.lfsVerifyLocks, byToken, ({ hub, caller, params, body }) =>
    verifyLocks(hub, caller, params.project, body),
  );
  api.identified(endpoints.lfsUnlock, byToken, async ({ hub, caller, params, body }) => ({
    lock: await unlock(hub, caller, params.project, { id: params.lock, force: body.force === true }),
  }));
}

export const lfs: Capability = {
  migrations,
  pages: lfsPages,
  routes(api) {
    gitLfsRoutes(api);
    api.signedIn(endpoints.linkLfsObject, ({ hub, caller, params, body, context }) => {
      const request = { oid: params.oid, content: body.content, signal: context.req.raw.signal };
      return replyWhenDone(hub, linkObject(hub, caller, params.project, request));
    });
    api.signedIn(endpoints.listLfsObjects, ({ hub, caller, params, query }) =>
      listObjects(hub, caller, params.project, query.after),
    );
    api.signedIn(endpoints.removeLfsObject, ({ hub, caller, params }) =>
      removeObject(hub, caller, params.project, params.oid),
    );
  },
};
