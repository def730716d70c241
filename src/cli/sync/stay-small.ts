import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { garbageCollector } from '../../base/spent-buffers.ts';

const lookEveryMs = 5000;
const restingUtilization = 0.05;
const worthCollectingBytes = 16 * 1024 * 1024;

/**
 * For a process that works in bursts and rests all day. Left alone, V8 grows its young generation past 100 MB in
 * the first burst, and keeps that and the burst's garbage for as long as nothing more is allocated.
 */
export function staySmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  const collect = garbageCollector();
  const held = (): number => {
    const { total_physical_size: heap, external_memory: buffers } = getHeapStatistics();
    return heap + buffers;
  };
  let heldAtRest = held();
  let before = performance.eventLoopUtilization();
  setInterval(() => {
    const isResting = performance.eventLoopUtilization(before).utilization < restingUtilization;
    if (isResting && held() > heldAtRest + worthCollectingBytes) {
      collect({ type: 'major', flavor: 'last-resort' });
      heldAtRest = held();
    }
    before = performance.eventLoopUtilization();
  }, lookEveryMs).unref();
}
