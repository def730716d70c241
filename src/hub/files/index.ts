import * as endpoints from '../../protocol/api/projects.ts';
import { requireProject } from '../accounts/project-access.ts';
import type { Capability } from '../core/capability.ts';
import { createProject, describeProject } from './projects.ts';
import { migrations } from './tables.ts';

export const files: Capability = {
  migrations,
  routes(api) {
    api.signedIn(endpoints.createProject, ({ hub, caller, body }) => createProject(hub, caller, body.name));
    api.signedIn(endpoints.getProject, async ({ hub, caller, params }) =>
      describeProject(await requireProject(hub.db, caller, params.project, 'read')),
    );
  },
};
