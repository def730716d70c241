export const contentStyles = `
.card, .stats > div { border: 1px solid var(--line); border-radius: 12px; background: var(--surface); box-shadow: var(--shadow); }
.card { --inset: 1.25rem; display: grid; grid-template-columns: minmax(0, 1fr); align-content: start; gap: 1rem; padding: var(--inset); }
.card > .table { margin-inline: calc(-1 * var(--inset)); border-top: 1px solid var(--line); }
.card > .table:first-child { margin-top: calc(-1 * var(--inset)); border-top: 0; }
.card > .table:last-child { margin-bottom: calc(-1 * var(--inset)); }

.table { position: relative; overflow-x: auto; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 0.7rem 0.75rem; text-align: left; }
th { color: var(--muted); font-size: 0.8rem; font-weight: 500; white-space: nowrap; }
tbody tr { border-top: 1px solid var(--line); }
td:first-child { min-width: 10rem; overflow-wrap: anywhere; }
td:first-child a { font-weight: 600; }
:is(th, td):first-child { padding-left: var(--inset, 0); }
:is(th, td):last-child { padding-right: var(--inset, 0); }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
th.actions span { position: absolute; width: 1px; overflow: hidden; clip-path: inset(50%); }
:where(.number) + :not(.number) { padding-left: 1.5rem; }
td.actions > div { display: flex; justify-content: flex-end; gap: 0.4rem; }
td.actions > div > form { display: block; flex: none; }
.paging { display: flex; justify-content: flex-end; gap: 0.5rem; }

.badge {
  display: inline-flex; align-items: center; gap: 0.4em; padding: 0.1rem 0.6rem; border-radius: 1rem;
  background: color-mix(in srgb, var(--tone) 11%, transparent); color: var(--tone);
  font-size: 0.8rem; font-weight: 500; letter-spacing: 0; white-space: nowrap;
}
.badge:not(.neutral)::before { content: ''; width: 0.45em; height: 0.45em; border-radius: 50%; background: currentColor; }

.notice {
  display: flex; gap: 0.65rem; padding: 0.75rem 1rem; border-radius: 10px; overflow-wrap: anywhere;
  border: 1px solid color-mix(in srgb, var(--tone) 28%, transparent);
  background: color-mix(in srgb, var(--tone) 8%, var(--surface));
}
.notice > .icon { margin-top: 0.12rem; color: var(--tone); }
.entry { display: inline-flex; gap: 0.4rem; }
.entry > .icon { flex: none; margin-top: 0.2em; }

.stats { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: 1rem; }
.stats > div { padding: 1rem 1.25rem; }
.stats dt, .stats .muted { color: var(--muted); font-size: 0.8rem; }
.figure { font-size: 1.6rem; font-weight: 600; letter-spacing: -0.02em; font-variant-numeric: tabular-nums; }

.facts { display: grid; gap: 0.6rem; }
.facts > div { display: grid; grid-template-columns: minmax(7rem, min(30%, 12rem)) minmax(0, 1fr); gap: 1rem; }
.facts dt { color: var(--muted); }

.meter { display: grid; gap: 0.25rem; min-width: 7rem; font-size: 0.8rem; }
progress { width: 100%; height: 6px; overflow: hidden; border: 0; border-radius: 3px; appearance: none; background: var(--line); }
progress::-webkit-progress-bar { background: var(--line); }
progress::-webkit-progress-value { background: var(--tone, var(--accent)); }
progress::-moz-progress-bar { background: var(--tone, var(--accent)); }

.empty { display: grid; justify-items: center; gap: 0.6rem; padding: 2rem 1rem; color: var(--muted); text-align: center; }
.empty > * { max-width: min(32rem, 100%); }
.empty > strong { color: var(--text); }
.empty > .icon { width: 2.75rem; height: 2.75rem; padding: 0.7rem; border-radius: 50%; background: var(--sunken); }

.copyable { text-align: left; }
.copyable figcaption { margin-bottom: 0.35rem; font-weight: 500; }
.copyable > div {
  display: flex; align-items: flex-start; gap: 0.75rem; padding: 0.5rem 0.5rem 0.5rem 0.9rem;
  border: 1px solid var(--line); border-radius: 8px; background: var(--sunken);
}
.copyable pre { flex: 1; min-width: 0; padding-block: 0.3rem; color: var(--text); white-space: pre-wrap; overflow-wrap: anywhere; }

.steps { display: grid; gap: 0.9rem; padding-left: 1.25rem; }
.steps ::marker { color: var(--accent); font-weight: 600; }
.code-to-match { padding: 0.75rem; border-radius: 10px; background: var(--sunken); font: 600 1.6rem var(--mono); letter-spacing: 0.12em; text-align: center; }

.stale::before { content: 'The hub is not answering, so this may be out of date.'; color: var(--warn); font-weight: 500; }

@media (width < 44rem) {
  .card { --inset: 1rem; }
  .stats { grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 0.75rem; }
  .stats > div:last-child:nth-child(odd) { grid-column: span 2; }
  .stats > div { padding: 0.85rem 1rem; }
  .facts > div { column-gap: 0.75rem; }
  table, tbody { display: block; }
  thead { display: none; }
  tbody tr { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.4rem; padding: 0.9rem var(--inset, 0); }
  tbody tr:first-child { border-top: 0; }
  tbody tr td:nth-child(n) { padding: 0; }
  td + td { display: grid; grid-template-columns: 7.5rem minmax(0, 1fr); gap: 0.5rem; }
  td + td::before { content: attr(data-label); color: var(--muted); white-space: normal; }
  td.number { text-align: left; }
  td.actions { display: block; }
  td.actions::before { content: none; }
  td.actions > div { flex-wrap: wrap; justify-content: flex-start; margin-top: 0.25rem; }
  td.actions .quiet { border-color: var(--edge); color: var(--text); }
  td:has(> div:empty) { display: none; }
}
`;
