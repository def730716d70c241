export const theme = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f6f7f9, #0f1318);
  --surface: light-dark(#ffffff, #171c23);
  --sunken: light-dark(#f1f3f6, #1f2630);
  --line: light-dark(#e2e6eb, #29313c);
  --edge: light-dark(#c5ccd6, #434e5d);
  --text: light-dark(#19212d, #e6eaf0);
  --muted: light-dark(#5a6575, #9aa6b6);
  --accent: light-dark(#0b7268, #4fd1c0);
  --on-accent: light-dark(#ffffff, #06231f);
  --good: light-dark(#14703a, #5fd38d);
  --warn: light-dark(#8a5700, #f0bd5a);
  --bad: light-dark(#b92a25, #ff8f87);
  --info: light-dark(#1f5bb8, #85b7ff);
  --shadow: 0 1px 2px rgb(16 24 40 / 5%);
  --mono: ui-monospace, 'SF Mono', 'Cascadia Mono', Menlo, Consolas, monospace;
}
.good { --tone: var(--good); }
.warn { --tone: var(--warn); }
.bad { --tone: var(--bad); }
.info { --tone: var(--info); }
.neutral { --tone: var(--muted); }

*, ::before, ::after { box-sizing: border-box; }
:where(body, h1, h2, h3, p, dl, dd, figure, pre, ul, ol) { margin: 0; }
body {
  background: var(--page);
  color: var(--text);
  font: 0.9rem/1.5 -apple-system, BlinkMacSystemFont, 'Segoe UI', Inter, Roboto, system-ui, sans-serif;
  overflow-wrap: break-word;
}
h1 { font-size: 1.5rem; line-height: 1.25; letter-spacing: -0.015em; }
h2 { font-size: 1rem; }
h3 { font-size: 0.9rem; }
h1, h2, h3, strong { font-weight: 600; }
a { color: var(--accent); text-decoration: none; }
a:hover, p a { text-decoration: underline; text-underline-offset: 0.2em; }
small { display: block; color: var(--muted); font-size: 0.8rem; font-weight: 400; }
code, pre { font: 0.8rem/1.6 var(--mono); }
code { padding: 0.1em 0.35em; border-radius: 4px; background: var(--sunken); }
time { white-space: nowrap; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }

.icon {
  flex: none; width: 1.125rem; height: 1.125rem; vertical-align: -0.25em;
  fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linecap: round; stroke-linejoin: round;
}
.muted { color: var(--muted); }
.lines { white-space: pre-wrap; }
.stack { display: grid; grid-template-columns: minmax(0, 1fr); gap: 1.25rem; }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr)); gap: 1.25rem; }
.row { display: flex; flex-wrap: wrap; align-items: center; gap: 0.5rem; }
.spread { display: flex; flex-wrap: wrap; align-items: center; justify-content: space-between; gap: 0.75rem 1.5rem; }
.spread > :first-child { flex: 1 1 16rem; min-width: 0; }
`;
