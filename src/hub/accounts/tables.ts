import type { Role } from '../../protocol/api/me.ts';
import type { Access } from '../../protocol/grant.ts';
import { createTable, nullable } from '../db/create-table.ts';
import type { Migrations } from '../db/database.ts';

export type CredentialKind = 'session' | 'token' | 'key';

declare module '../db/database.ts' {
  interface Tables {
    orgs: { id: string; name: string; created_at: number; changed_at: number };
    org_settings: { org_id: string; key: string; value: string };
    /** An account belongs to one organization. A removed one stays, for the history that names it. */
    users: {
      id: string;
      org_id: string;
      email: string;
      name: string;
      role: Role;
      password_hash: string | null;
      created_at: number;
      /** Null until the invitation is accepted. */
      joined_at: number | null;
      removed_at: number | null;
    };
    credentials: {
      id: string;
      org_id: string;
      kind: CredentialKind;
      /** Whose it is, or for a project key, who made it. */
      user_id: string;
      name: string;
      secret_hash: string;
      project_id: string | null;
      access: Access | null;
      created_at: number;
      expires_at: number | null;
      revoked_at: number | null;
    };
    /** A device's key as used by one user or project key. */
    devices: {
      org_id: string;
      peer_id: string;
      user_id: string;
      label: string;
      created_at: number;
      revoked_at: number | null;
    };
    project_access: { project_id: string; user_id: string; access: Access };
  }
}

export const migrations: Migrations = {
  async '010-accounts'(db, { text, integer }) {
    await createTable(db, 'orgs', {
      columns: { id: text, name: text, created_at: integer, changed_at: integer },
      key: ['id'],
      unique: [['name']],
    });
    await createTable(db, 'org_settings', {
      columns: { org_id: text, key: text, value: text },
      key: ['org_id', 'key'],
    });
    await createTable(db, 'users', {
      columns: {
        id: text,
        org_id: text,
        email: text,
        name: text,
        role: text,
        password_hash: nullable(text),
        created_at: integer,
        joined_at: nullable(integer),
        removed_at: nullable(integer),
      },
      key: ['id'],
      indexes: [['org_id'], ['email']],
    });
    await createTable(db, 'credentials', {
      columns: {
        id: text,
        org_id: text,
        kind: text,
        user_id: text,
        name: text,
        secret_hash: text,
        project_id: nullable(text),
        access: nullable(text),
        created_at: integer,
        expires_at: nullable(integer),
        revoked_at: nullable(integer),
      },
      key: ['id'],
      unique: [['secret_hash']],
      indexes: [['org_id', 'user_id']],
    });
    await createTable(db, 'devices', {
      columns: {
        org_id: text,
        peer_id: text,
        user_id: text,
        label: text,
        created_at: integer,
        revoked_at: nullable(integer),
      },
      key: ['org_id', 'peer_id', 'user_id'],
    });
    await createTable(db, 'project_access', {
      columns: { project_id: text, user_id: text, access: text },
      key: ['project_id', 'user_id'],
      indexes: [['user_id']],
    });
  },
};
