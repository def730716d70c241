import type { NodeSummary } from '../../protocol/api/caches.ts';

export const stateLabels: Record<NodeSummary['state'], string> = {
  online: 'Online',
  offline: 'Offline',
  awaiting_approval: 'Awaiting approval',
};

/** `93%`, or a dash when there was nothing to count. It reads 100% only when that is exact. */
export function formatShare(share: number | null): string {
  return share === null ? '–' : `${Math.min(Math.round(share * 100), share < 1 ? 99 : 100)}%`;
}
