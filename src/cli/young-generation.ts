import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

const lookEveryMs = 50;
/** Both of its halves together. */
const largestBytes = 32 * 1024 * 1024;

/** For a process with no need of speed. V8 would grow its young generation past 100 MB in the first burst. */
export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}

/**
 * V8 doubles its young generation for as long as objects survive there, as a listing's entries all do. For a
 * transfer that costs over 100 MB and saves no time. The limit itself can only be set before Node starts.
 */
export function limitYoungGeneration(): void {
  const looking = setInterval(() => {
    const young = getHeapSpaceStatistics().find(({ space_name: name }) => name === 'new_space');
    if (!young || young.space_size < largestBytes) return;
    keepYoungGenerationSmall();
    clearInterval(looking);
  }, lookEveryMs).unref();
}
