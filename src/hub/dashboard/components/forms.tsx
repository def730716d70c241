import { createContext, useContext, type Child, type PropsWithChildren } from 'hono/jsx';
import { PageContext } from '../page-context.ts';
import type { RefusedForm } from '../posted-form.ts';
import type { Markup } from '../render.ts';
import type { PagePath } from '../view.ts';
import { Notice } from './content.tsx';
import { Icon, type IconName } from './icons.tsx';

/** Set inside a form that was just refused. */
export const RefusedContext = createContext<RefusedForm | undefined>(undefined);

function useRefused(action: PagePath): RefusedForm | undefined {
  const { refused } = useContext(PageContext);
  return refused?.action === action.split('?')[0] ? refused : undefined;
}

interface Look {
  tone?: 'primary' | 'danger' | 'quiet';
  small?: boolean;
  icon?: IconName;
}

function classOf({ tone, small }: Look): string {
  return ['button', tone, small && 'small'].filter(Boolean).join(' ');
}

/** Submits the form that it is in. */
export function Button(props: PropsWithChildren<Look & { name?: string; value?: string }>): Markup {
  return (
    <button class={classOf(props)} name={props.name} value={props.value}>
      {props.icon && <Icon name={props.icon} />}
      {props.children}
    </button>
  );
}

export function ButtonLink(props: PropsWithChildren<Look & { to: PagePath }>): Markup {
  return (
    <a class={classOf(props)} href={props.to}>
      {props.icon && <Icon name={props.icon} />}
      {props.children}
    </a>
  );
}

type FormProps = PropsWithChildren<{
  action: PagePath;
  /** Sent as hidden fields. */
  values?: Record<string, string | number | undefined>;
}>;

/** Posts to an action of `Pages`. With `inline` its fields share a line. */
export function Form({ action, values, inline, children }: FormProps & { inline?: boolean }): Markup {
  const { formToken, path } = useContext(PageContext);
  const hidden = Object.entries({ _token: formToken, _page: path, ...values });
  return (
    <form method="post" action={action} class={inline ? 'inline' : undefined}>
      {hidden.map(
        ([name, value]) => value !== undefined && <input type="hidden" name={name} value={value} />,
      )}
      <RefusedContext.Provider value={useRefused(action)}>{children}</RefusedContext.Provider>
    </form>
  );
}

/** Fields that become the query of the page `action`. */
export function Filters({ action, children }: PropsWithChildren<{ action: PagePath }>): Markup {
  return (
    <form method="get" action={action} class="inline" role="search">
      {children}
    </form>
  );
}

type DialogProps = FormProps & Look & { label: Child; title: string; submit: string };

/** A button, `label`, that opens a form over the page. It opens by itself after a refusal. */
export function Dialog(props: DialogProps & { destructive?: boolean }): Markup {
  const refused = useRefused(props.action);
  return (
    <>
      <button type="button" class={classOf(props)} data-opens aria-haspopup="dialog">
        {props.icon && <Icon name={props.icon} />}
        {props.label}
      </button>
      <dialog aria-label={props.title} data-open={refused && ''}>
        <Form action={props.action} values={props.values}>
          <h2>{props.title}</h2>
          {refused && <Notice tone="bad">{refused.refusal.message}</Notice>}
          {props.children}
          <footer class="row">
            <button type="button" class="button" data-closes>
              Cancel
            </button>
            <Button tone={props.destructive ? 'danger' : 'primary'}>{props.submit}</Button>
          </footer>
        </Form>
      </dialog>
    </>
  );
}

/** A destructive action, which asks first. Its children say what will be lost. */
export function Confirm(props: Omit<DialogProps, 'submit' | 'label'> & { label: string }): Markup {
  return <Dialog {...props} submit={props.label} destructive />;
}
