import { execFile } from 'node:child_process';
import { printable } from './format.ts';

const notifyTimeoutMs = 5000;
const beatsPerWatchdogPeriod = 4;

let lastMessage: Promise<void> = Promise.resolve();

/**
 * Sends in order, and never rejects. Node has no Unix datagram sockets, so this goes through `systemd-notify`,
 * which a container may lack even though it was handed the socket.
 */
function notify(...assignments: string[]): Promise<void> {
  if (!process.env.NOTIFY_SOCKET) return lastMessage;
  const send = () =>
    new Promise<void>((resolve) => {
      execFile('systemd-notify', assignments, { timeout: notifyTimeoutMs }, () => resolve());
    });
  return (lastMessage = lastMessage.then(send).catch(() => {}));
}

/** Ends `systemctl start`, and feeds the unit's watchdog for as long as the event loop turns. */
export function notifyReady(status: string): Promise<void> {
  const watchdogMs = Number(process.env.WATCHDOG_USEC) / 1000;
  if (watchdogMs > 0) {
    setInterval(() => void notify('WATCHDOG=1'), watchdogMs / beatsPerWatchdogPeriod).unref();
  }
  return notify('READY=1', statusField(status));
}

/** Sets the line that `systemctl status` shows. Each call starts a process, so call it on a change only. */
export function notifyStatus(status: string): Promise<void> {
  return notify(statusField(status));
}

function statusField(status: string): string {
  return `STATUS=${printable(status.replace(/\s*\n\s*/g, ' ')).slice(0, 1000)}`;
}
