import { parseBytes } from './sizes.ts';
import { badValue } from './values.ts';

/** Bytes a second, from `10MB` or `10MB/s`. A rate in bits is refused, because it reads eight times too high. */
export function parseRate(text: string): number {
  if (/(bits?|bps|[KMG]b)(\/s)?$/.test(text))
    throw badValue('Write the rate in bytes a second, such as 10MB/s.');
  const rate = parseBytes(text.replace(/\s*\/\s*s$/i, ''));
  if (rate === 0) throw badValue('Write a rate above zero, such as 10MB/s.');
  return rate;
}
