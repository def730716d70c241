import { destination, pino, type Logger } from 'pino';

export type Log = Logger;

/** JSON lines on stderr. Put errors under the key `err`: pino writes any other key's error as `{}`. */
export function createLog(level: string): Log {
  // Synchronous, with a listener, so that a closed pipe or a full disk neither hangs the exit nor throws.
  const stderr = destination({ fd: 2, sync: true, maxLength: 1 << 20 }).on('error', () => {});
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (name) => ({ level: name }) },
    },
    stderr,
  );
}

export const silentLog: Log = pino({ enabled: false }, { write() {} });
