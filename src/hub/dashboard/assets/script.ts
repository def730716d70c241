export const script = `'use strict';

function localizeTimes(root) {
  for (const time of root.querySelectorAll('time')) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString([], { dateStyle: 'full', timeStyle: 'long' });
    if ('exact' in time.dataset) time.textContent = date.toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });
  }
}

async function copy(button) {
  const text = button.previousElementSibling;
  // The clipboard API is missing over plain http.
  const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
  if (!copied) getSelection().selectAllChildren(text);
  button.textContent = copied || document.execCommand('copy') ? 'Copied' : 'Selected';
  setTimeout(() => (button.textContent = 'Copy'), 2000);
}

function isInUse(region) {
  const selection = getSelection();
  const edited = [...region.querySelectorAll('input')].some((input) => input.checked !== input.defaultChecked || (!input.matches('[type=checkbox], [type=radio]') && input.value !== input.defaultValue));
  return edited || region.querySelector('dialog[open], :is(input, select):focus') || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

function replaceContent(region, fresh) {
  const controls = () => [...region.querySelectorAll('a, button, summary')];
  const focused = controls().indexOf(document.activeElement);
  const opened = [...region.querySelectorAll('details')].map((details) => details.open);
  region.replaceChildren(...fresh.childNodes);
  region.querySelectorAll('details').forEach((details, index) => (details.open = opened[index] ?? details.open));
  controls()[focused]?.focus({ preventScroll: true });
  localizeTimes(region);
}

async function refresh(region) {
  if (document.hidden || isInUse(region)) return;
  try {
    const reply = await fetch(region.dataset.src, { headers: { 'x-live-region': '1' }, signal: AbortSignal.timeout(20000) });
    if (reply.status >= 500) throw new Error('The hub is away.');
    const fresh = new DOMParser().parseFromString(await reply.text(), 'text/html').getElementById(region.id);
    if (!fresh) return location.assign(region.dataset.src);
    region.classList.remove('stale');
    if (!isInUse(region)) replaceContent(region, fresh);
  } catch {
    region.classList.add('stale');
  }
}

async function keepLive(region) {
  for (;;) {
    await new Promise((resolve) => {
      const timer = setTimeout(wake, Number(region.dataset.everyMs));
      document.addEventListener('visibilitychange', wake);
      function wake() {
        clearTimeout(timer);
        document.removeEventListener('visibilitychange', wake);
        resolve();
      }
    });
    await refresh(region);
  }
}

document.addEventListener('click', ({ target }) => {
  const button = target.closest('button');
  if (button?.matches('[data-copy]')) copy(button);
  if (button?.matches('[data-opens]')) button.nextElementSibling.showModal();
  if (button?.matches('[data-closes]')) {
    button.form.reset();
    button.closest('dialog').close();
  }
});

// A double click must not act twice.
let lastSubmit = { form: undefined, at: 0 };
document.addEventListener('submit', (event) => {
  if (event.target === lastSubmit.form && event.timeStamp - lastSubmit.at < 1000) return event.preventDefault();
  lastSubmit = { form: event.target, at: event.timeStamp };
});

localizeTimes(document);
document.querySelector('dialog[data-open]')?.showModal();
document.querySelectorAll('[data-every-ms]').forEach(keepLive);
`;
