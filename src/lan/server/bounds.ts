const kib = 1024;
const mib = 1024 * kib;

/**
 * Waits are counted in sweeps and not read from a clock, so that time in which the cache itself was held up, as
 * by a disk spinning up, counts against no reader.
 */
export const sweepEveryMs = 500;
const sweepsIn = (seconds: number): number => (seconds * 1000) / sweepEveryMs;

export const sweeps = {
  /** To show a grant. */
  greeting: sweepsIn(10),
  /** The age of a reader's oldest unacknowledged byte, after which it no longer holds up the others. */
  lagging: sweepsIn(1),
  /** The same, after which it is cut off if memory is short. */
  trickling: sweepsIn(30),
  /** The same, after which it is cut off. */
  hopeless: sweepsIn(300),
  /** Without any acknowledgement, after which it is cut off if memory is short. */
  expendable: sweepsIn(5),
  /** The same, after which it is cut off. An idle reader has pings to acknowledge. */
  stalled: sweepsIn(30),
  betweenPings: sweepsIn(5),
  betweenAddressChecks: sweepsIn(5),
  /** For a denial to arrive before the connection is closed under it. */
  parting: sweepsIn(2),
};

/** One read of the store. */
export const maxBatchBlocks = 256;
export const maxBatchBytes = mib;

/** "In flight" is from the start of the read until the reader acknowledges the bytes. */
export const maxInFlightPerReader = 8 * mib;
/** Small enough that a block is sent before two collections have passed, after which only a full one frees it. */
export const maxInFlightMoving = 12 * mib;
export const maxInFlight = 96 * mib;
/** A reader that wants no more than this is served even when the others have used up the bounds above. */
export const smallReadBytes = 64 * kib;
/** Started in one turn of the event loop, so that a newcomer's handshake never waits long for its next step. */
export const maxBytesPerTurn = 4 * mib;

/** Misses that are being fetched. They have bounds of their own, so that a slow hub holds up no hit. */
export const maxFetchingPerReader = 32 * mib;
export const maxFetching = 64 * mib;

/** Offered blocks on their way to the store. Past this they are declined. */
export const maxKeeping = 48 * mib;

/** A reader that waits pings once a sweep, and those pile up while the cache is held up. */
export const maxPingsPerSweep = 1024;

/** Replies that a reader has asked for and is not reading. */
export const maxQueuedFrames = 16_384;

/** For each of denials, cut-offs and failed requests, since anyone on the LAN can cause them. */
export const maxLogLinesAnHour = 20;
