export const frameStyles = `
main { display: grid; grid-template-columns: minmax(0, 1fr); align-content: start; gap: 1.25rem; }
main:focus-visible { outline: none; }
.framed main { width: 100%; max-width: 76rem; margin-inline: auto; padding: 2.25rem 2.5rem 4rem; }

.brand { display: flex; align-items: center; gap: 0.65rem; min-width: 0; color: inherit; line-height: 1.25; }
.brand:hover { text-decoration: none; }
.brand span, .who { min-width: 0; }
.brand small, .who > * { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.skip { position: absolute; top: -4rem; z-index: 2; padding: 0.6rem 1rem; background: var(--surface); }
.skip:focus { top: 0.5rem; }

.side { display: flex; background: var(--surface); }
#menu { flex-direction: column; gap: 1.1rem; margin: 0; border: 0; background: var(--surface); color: inherit; }
#menu section { display: grid; gap: 1px; }
#menu section p { padding: 0 0.65rem 0.25rem; color: var(--muted); font-size: 0.75rem; font-weight: 600; }
#menu a { display: flex; align-items: center; gap: 0.65rem; padding: 0.4rem 0.65rem; border-radius: 7px; color: inherit; }
#menu a .icon { color: var(--muted); }
#menu a:hover { background: var(--sunken); text-decoration: none; }
#menu a[aria-current] { background: color-mix(in srgb, var(--accent) 11%, transparent); color: var(--accent); font-weight: 600; }
#menu a[aria-current] .icon { color: inherit; }
#menu footer {
  display: flex; align-items: center; justify-content: space-between; gap: 0.25rem;
  margin-top: auto; padding: 0.85rem 0 0 0.65rem; border-top: 1px solid var(--line);
}
#menu footer form { flex: none; }
.count {
  min-width: 1.25rem; margin-left: auto; padding: 0 0.4rem; border-radius: 1rem; text-align: center;
  background: var(--accent); color: var(--on-accent); font-size: 0.75rem; font-weight: 600;
}

.page-header { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.5rem; }
.page-header p { max-width: 46rem; margin-top: 0.3rem; }
.standing { margin-top: -0.75rem; }
.standing .badge { margin-right: 0.35rem; vertical-align: 0.15em; }
.back { display: flex; align-items: center; justify-self: start; margin-left: -0.3rem; color: var(--muted); }
.tabs { display: flex; flex-wrap: wrap; gap: 0 1.5rem; margin-top: 0.25rem; box-shadow: inset 0 -1px var(--line); }
.tabs a { padding: 0.6rem 0; color: var(--muted); font-weight: 500; white-space: nowrap; outline-offset: -2px; }
.tabs a:hover { color: var(--text); text-decoration: none; }
.tabs a[aria-current] { color: var(--text); box-shadow: inset 0 -2px var(--accent); }

.alone { display: grid; justify-items: center; align-content: start; gap: 1.5rem; padding: 11vh 1rem 2rem; }
.alone .brand { font-size: 1.1rem; }
.alone main {
  width: min(26rem, 100%); padding: 2rem;
  border: 1px solid var(--line); border-radius: 14px; background: var(--surface); box-shadow: var(--shadow);
}
.alone h1 { font-size: 1.25rem; }
.alone form > .button { justify-self: stretch; }

@media (width >= 56rem) {
  .framed { display: grid; grid-template-columns: 15.5rem minmax(0, 1fr); }
  .side { position: sticky; top: 0; flex-direction: column; height: 100dvh; border-right: 1px solid var(--line); }
  .side .brand { margin: 1.25rem 1.25rem 0.5rem; }
  .side .menu { display: none; }
  #menu { position: static; display: flex; flex: 1; gap: 0.8rem; width: auto; height: auto; padding: 0.6rem 0.75rem 0; scrollbar-width: thin; }
  #menu a { padding-block: 0.28rem; white-space: nowrap; }
  #menu footer { position: sticky; bottom: 0; padding-block: 0.65rem; background: var(--surface); }
}
@media (width < 56rem) {
  .side {
    position: sticky; top: 0; z-index: 1; align-items: center; justify-content: space-between; gap: 1rem;
    height: 3.75rem; padding: 0 1rem; border-bottom: 1px solid var(--line);
  }
  #menu { inset: 3.75rem 0 0; width: auto; height: auto; padding: 1rem; }
  #menu:popover-open { display: flex; }
  #menu a { padding-block: 0.65rem; }
  .framed main { padding: 1.25rem 1rem 3rem; }
  .standing { margin-top: 0; }
  .alone { padding-top: 2.5rem; }
  .alone main { padding: 1.5rem; }
}
`;
