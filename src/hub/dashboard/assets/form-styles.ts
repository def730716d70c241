export const formStyles = `
form { display: grid; grid-template-columns: minmax(0, 1fr); gap: 1rem; }
form > .button { justify-self: start; }
form.inline { display: flex; flex-wrap: wrap; align-items: flex-end; gap: 0.75rem; }
form.inline .field { flex: 1 1 9rem; max-width: 20rem; }

.button {
  display: inline-flex; flex: none; align-items: center; justify-content: center; gap: 0.4rem;
  min-height: 2.3rem; padding: 0 0.95rem; border: 1px solid var(--edge); border-radius: 8px;
  background: var(--surface); color: var(--text); box-shadow: var(--shadow);
  font: inherit; font-weight: 500; white-space: nowrap; cursor: pointer;
}
.button:hover { background: var(--sunken); text-decoration: none; }
.button.small { min-height: 1.9rem; padding: 0 0.65rem; font-size: 0.8rem; }
.button.quiet { border-color: transparent; background: none; color: var(--muted); box-shadow: none; }
.button.quiet:hover { background: var(--sunken); color: var(--text); }
.button.primary { --fill: var(--accent); }
.button.danger { --fill: var(--bad); }
.button:is(.primary, .danger) { border-color: transparent; background: var(--fill); color: var(--on-accent); }
.button:is(.primary, .danger):hover { background: color-mix(in srgb, var(--fill) 86%, var(--text)); }

.field { max-width: 30rem; }
.field, .field label { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.3rem; }
.field label > span, legend { font-weight: 500; }
.field :is(input, select) {
  width: 100%; height: 2.3rem; padding: 0 0.7rem; border: 1px solid var(--edge); border-radius: 8px;
  background: var(--surface); color: inherit; font: inherit; outline-offset: -1px;
}
.field [aria-invalid] { border-color: var(--bad); }
::placeholder { color: var(--muted); opacity: 0.8; }
fieldset { display: grid; gap: 0.6rem; min-width: 0; margin: 0; padding: 0; border: 0; }
legend { margin-bottom: 0.4rem; padding: 0; }
.tick { display: flex; gap: 0.65rem; cursor: pointer; }
.tick input { flex: none; width: 1rem; height: 1rem; margin: 0.2rem 0 0; accent-color: var(--accent); }

* + .setting { padding-top: 1rem; border-top: 1px solid var(--line); }
.setting small { margin-top: 0.25rem; }
.setting form { flex: 0 1 16rem; flex-wrap: nowrap; }
.setting label > span { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }

dialog {
  width: min(29rem, 100vw - 2rem); padding: 1.5rem; border: 1px solid var(--line); border-radius: 14px;
  background: var(--surface); color: var(--text); box-shadow: 0 20px 50px rgb(0 0 0 / 25%);
  text-align: left; white-space: normal;
}
dialog::backdrop { background: rgb(10 14 20 / 50%); }
dialog h2 { font-size: 1.1rem; }
dialog footer { justify-content: flex-end; margin-top: 0.25rem; }

@media (pointer: coarse) {
  .button, .field :is(input, select) { min-height: 2.75rem; }
  .button.small { min-height: 2.4rem; }
  /* Under 16px, a phone zooms in on the field. */
  .field :is(input, select) { font-size: 1rem; }
}
`;
