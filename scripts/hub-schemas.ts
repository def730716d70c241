// Writes dist/hub-schemas.json: the error codes, and a JSON Schema for each body of the hub's API.
import { readdirSync, writeFileSync } from 'node:fs';
import { z } from 'zod';
import { version } from '../src/base/version.ts';
import { refusalBodySchema, type Body, type Endpoint } from '../src/protocol/api/endpoint.ts';
import { listErrorCodes } from '../src/protocol/error-codes.ts';

function schemaOf(body: Body | undefined, io: 'input' | 'output'): object | undefined {
  if (typeof body === 'string') return { contentMediaType: body };
  // Replies are left open, since a later release may add fields.
  const allowMore = ({ jsonSchema }: { jsonSchema: z.core.JSONSchema.BaseSchema }): void => {
    if (io === 'output' && jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
  };
  return body && z.toJSONSchema(body, { io, unrepresentable: 'any', override: allowMore });
}

const isEndpoint = (value: unknown): value is Endpoint =>
  typeof value === 'object' && value !== null && 'method' in value && 'path' in value && 'reply' in value;

const apiFolder = new URL('../src/protocol/api/', import.meta.url);
const routes: Record<string, object> = {};
for (const file of readdirSync(apiFolder).sort()) {
  const exported = Object.values((await import(new URL(file, apiFolder).href)) as object);
  for (const { method, path, summary, query, body, reply } of exported.filter(isEndpoint)) {
    routes[`${method} ${path}`] = {
      summary,
      query: schemaOf(query, 'input'),
      body: schemaOf(body, 'input'),
      reply: schemaOf(reply, 'output'),
    };
  }
}

const contract = {
  version,
  errorCodes: listErrorCodes(),
  refusal: schemaOf(refusalBodySchema, 'output'),
  routes,
};
writeFileSync(new URL('../dist/hub-schemas.json', import.meta.url), `${JSON.stringify(contract)}\n`);
