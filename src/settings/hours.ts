import { dayMs, minuteMs } from '../base/clock.ts';
import { badValue } from './values.ts';

/** A daily span, in minutes after local midnight. It includes its start, and may run past midnight. */
export interface Hours {
  startMinute: number;
  endMinute: number;
}

const minutesPerDay = dayMs / minuteMs;
const example = 'Write hours on the 24-hour clock, such as 20:00-06:00, or 00:00-24:00 for all day.';

/** `20:00-06:00`, `20-6` or `8pm to 6am`. */
export function parseHours(text: string): Hours {
  const times = text.trim().split(/\s*(?:[-–—]|to)\s*/i);
  const [start, end] = times.map(parseTimeOfDay);
  const halfOnTwelveHourClock = times.filter((time) => /m$/i.test(time)).length === 1;
  if (start === undefined || end === undefined || times.length > 2 || halfOnTwelveHourClock) {
    throw badValue(example);
  }
  const hours = { startMinute: start % minutesPerDay, endMinute: end };
  if (hours.startMinute === hours.endMinute) throw badValue(`The start and the end are the same. ${example}`);
  return hours;
}

function parseTimeOfDay(text: string): number {
  const [, hourText, minuteText = '0', half] =
    /^(\d{1,2})(?:[:.]?([0-5]\d))?\s*(?:([ap])m)?$/i.exec(text) ?? [];
  const hour = Number(hourText);
  const hourOfDay = half ? (hour % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : hour;
  const minute = hourOfDay * 60 + Number(minuteText);
  if (hourText === undefined || minute > minutesPerDay || (half && hour > 12)) throw badValue(example);
  return minute;
}

export function formatHours({ startMinute, endMinute }: Hours): string {
  const pad = (part: number) => String(part).padStart(2, '0');
  return [startMinute, endMinute]
    .map((minute) => `${pad(Math.floor(minute / 60))}:${pad(minute % 60)}`)
    .join('-');
}

/** `timeZone` is an IANA name; without it, this machine's zone. */
export function withinHours(hours: Hours, timeMs: number, timeZone?: string): boolean {
  const { startMinute, endMinute } = hours;
  const minute = minuteOfDay(timeMs, timeZone);
  return startMinute < endMinute
    ? minute >= startMinute && minute < endMinute
    : minute >= startMinute || minute < endMinute;
}

const clockFaces = new Map<string | undefined, Intl.DateTimeFormat>();

function minuteOfDay(timeMs: number, timeZone: string | undefined): number {
  const face =
    clockFaces.get(timeZone) ??
    new Intl.DateTimeFormat('en-GB', { timeZone, hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
  clockFaces.set(timeZone, face);
  const [hour, minute] = face.format(timeMs).split(':');
  return Number(hour) * 60 + Number(minute);
}
