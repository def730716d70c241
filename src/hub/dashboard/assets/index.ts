import { hash } from 'node:crypto';
import { contentStyles } from './content-styles.ts';
import { formStyles } from './form-styles.ts';
import { frameStyles } from './frame-styles.ts';
import { script } from './script.ts';
import { theme } from './theme.ts';

// Assets are modules, so that compiling is the whole build.

const logo = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">
<rect width="32" height="32" rx="8" fill="#0d7a70"/>
<path d="M16 6v7m0 6v6m-2.5-7L8 24m10.5-6 5.5 6" fill="none" stroke="#a7ece2" stroke-width="2.2" stroke-linecap="round"/>
<rect x="9.5" y="12" width="13" height="7" rx="2" fill="#fff"/>
</svg>`;

/** The path changes with the content, so a browser may keep it for good. */
function asset(extension: string, mediaType: string, content: string) {
  return { path: `/app/assets/${hash('sha256', content).slice(0, 12)}.${extension}`, mediaType, content };
}

export const assets = {
  styles: asset('css', 'text/css; charset=utf-8', theme + frameStyles + contentStyles + formStyles),
  script: asset('js', 'text/javascript; charset=utf-8', script),
  logo: asset('svg', 'image/svg+xml', logo),
};
