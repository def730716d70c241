import { getMe } from '../../protocol/api/me.ts';
import type { Capability } from '../core/capability.ts';
import { migrations } from './tables.ts';

export const accounts: Capability = {
  migrations,
  routes(api) {
    api.signedIn(getMe, async ({ hub, caller }) => ({
      org: { id: caller.orgId, name: caller.orgName },
      user: { id: caller.userId, name: caller.name, email: caller.email, role: caller.role },
      credential: { id: caller.credentialId, kind: caller.credentialKind },
      hubKey: hub.key.peerId,
    }));
  },
};
