import { z } from 'zod';
import { countSchema, idSchema, isoTimeSchema, nameSchema } from '../fields.ts';
import { accessSchema } from '../grant.ts';
import { endpoint } from './endpoint.ts';

export const projectSchema = z.object({
  id: idSchema,
  name: z.string(),
  sequence: countSchema,
  /** What the caller may do in it. */
  access: accessSchema,
  createdAt: isoTimeSchema,
});
export type Project = z.infer<typeof projectSchema>;

export const createProject = endpoint({
  method: 'POST',
  path: '/orgs/:org/projects',
  summary: 'Create a project',
  body: z.object({ name: nameSchema }),
  reply: projectSchema,
});

export const getProject = endpoint({
  method: 'GET',
  path: '/orgs/:org/projects/:project',
  summary: 'One project',
  reply: projectSchema,
});

export const listProjects = endpoint({
  method: 'GET',
  path: '/orgs/:org/projects',
  summary: 'The projects that the caller can read',
  reply: z.array(projectSchema),
});
