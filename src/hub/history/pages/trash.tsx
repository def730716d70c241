import { z } from 'zod';
import { formatBytes } from '../../../base/format.ts';
import * as endpoints from '../../../protocol/api/history.ts';
import { hasRole } from '../../accounts/actor.ts';
import type { ReachedProject } from '../../accounts/project-access.ts';
import {
  Button,
  Card,
  Confirm,
  Empty,
  Field,
  Filters,
  Form,
  Icon,
  Paging,
  Table,
  Time,
} from '../../dashboard/components/index.ts';
import type { Pages } from '../../dashboard/pages.ts';
import type { Markup } from '../../dashboard/render.ts';
import { pathTo } from '../../dashboard/view.ts';
import { folderKey } from '../../files/state.ts';
import { purgeTrash } from '../purge.ts';
import { listTrash, restoreTrash } from '../trash.ts';
import { afterAction, canChange, rowAction } from './parts.tsx';

/** For one row, or with `all`, for everything that is on show. */
function Actions({
  project,
  path,
  isAdmin,
  all,
}: {
  project: ReachedProject;
  path: string;
  isAdmin: boolean;
  all?: boolean;
}): Markup {
  if (!canChange(project)) return <></>;
  const tone = all ? undefined : 'quiet';
  const key = all ? 'all' : folderKey(project.id, path);
  return (
    <>
      <Form action={pathTo`/app/projects/${project.id}/restore`} values={{ path }}>
        <Button small tone={tone}>
          {all ? 'Restore all' : 'Restore'}
        </Button>
      </Form>
      {isAdmin && (
        <Confirm
          small
          tone={tone}
          label={all ? 'Purge all' : 'Purge'}
          title={`Purge ${path || 'the whole trash'}?`}
          action={rowAction(project, 'purge', key)}
          values={{ path }}
        >
          <p>Every version of it is destroyed, even those in named commits. This cannot be undone.</p>
        </Confirm>
      )}
    </>
  );
}

export function trashPages(pages: Pages): void {
  pages.projectTab(
    { slug: 'trash', label: 'Trash', order: 30, role: 'guest', query: endpoints.pathQuerySchema },
    async ({ hub, actor, project, query }) => {
      const { items, next } = await listTrash(hub, actor, project.id, query);
      const shared = { project, isAdmin: hasRole(actor.role, 'admin') };
      return (
        <>
          <Filters action={pathTo`/app/projects/${project.id}/trash`}>
            <Field name="path" label="Folder" value={query.path} placeholder="The whole project" />
            <Button>Show</Button>
          </Filters>
          <Card
            title={query.path ? `Deleted in ${query.path}` : 'Deleted files'}
            actions={items.length > 0 && <Actions {...shared} path={query.path} all />}
          >
            <Table
              rows={items}
              columns={[
                {
                  label: 'Path',
                  cell: ({ path, kind }) => (
                    <a
                      class="entry"
                      href={pathTo`/app/projects/${project.id}/${kind === 'file' ? 'history' : 'trash'}?path=${path}`}
                    >
                      <Icon name={kind} /> {path}
                    </a>
                  ),
                },
                {
                  label: 'Deleted',
                  cell: ({ deletedAt, deletedBy }) => (
                    <>
                      <Time at={deletedAt} />
                      <small>{deletedBy}</small>
                    </>
                  ),
                },
                { label: 'Leaves the trash', cell: ({ expiresAt }) => <Time at={expiresAt} /> },
                {
                  label: 'Size',
                  kind: 'number',
                  cell: ({ kind, size }) => kind === 'file' && formatBytes(size),
                },
                {
                  label: 'Actions',
                  kind: 'actions',
                  cell: ({ path }) => <Actions {...shared} path={path} />,
                },
              ]}
              empty={<Empty icon="trash" title="Nothing is in the trash" />}
            />
          </Card>
          <Paging next={next} param="after" />
        </>
      );
    },
  );

  const form = z.object({ path: endpoints.typedPathSchema });
  pages.post(
    { path: '/app/projects/:project/restore', role: 'guest', form },
    async ({ hub, actor, params, form: { path } }) =>
      afterAction('restore', await restoreTrash(hub, actor, params.project, path)),
  );
  pages.post(
    { path: '/app/projects/:project/purge/:row', role: 'admin', form },
    async ({ hub, actor, params, form: { path } }) =>
      afterAction('purge', await purgeTrash(hub, actor, params.project, { path, expired: false })),
  );
}
