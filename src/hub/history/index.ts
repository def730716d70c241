import type { Capability } from '../core/capability.ts';
import { browsePages } from './pages/browse.tsx';
import { historyPages } from './pages/history.tsx';
import { trashPages } from './pages/trash.tsx';
import { routes } from './routes.ts';

export const history: Capability = {
  routes,
  pages(pages) {
    browsePages(pages);
    historyPages(pages);
    trashPages(pages);
  },
};
