import { randomUUID } from 'node:crypto';
import { Client } from 'pg';
import { onTestFinished } from 'vitest';

async function onServer(url: string, statement: string) {
  const client = new Client(url);
  await client.connect();
  await client.query(statement).finally(() => client.end());
}

/** An empty PostgreSQL database for this test if `TEST_DATABASE_URL` names a server, and otherwise undefined. */
export async function scratchDatabaseUrl(server = process.env.TEST_DATABASE_URL) {
  if (!server) return undefined;
  const name = `test_${randomUUID().replaceAll('-', '')}`;
  await onServer(server, `create database ${name}`);
  onTestFinished(() => onServer(server, `drop database ${name} with (force)`));
  return Object.assign(new URL(server), { pathname: name }).href;
}
