import { Turns } from '../base/turns.ts';

/** A disk that is spinning up holds a thread for each read. Half stay free for writes and name lookups. */
export const diskReads = new Turns(Math.ceil((Number(process.env.UV_THREADPOOL_SIZE) || 4) / 2));
