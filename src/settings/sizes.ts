import { badValue } from './values.ts';

/** A number of bytes, or a share of the file system that holds the data folder. */
export type CacheSize = { bytes: number } | { percent: number };

const minCacheBytes = 4 * 2 ** 20;
/** Below this, a number with no unit more likely means megabytes or gigabytes than bytes. */
const minBareBytes = 2 ** 24;

/** `500GB`, `500 g`, `1.5TiB`. Units without an `i` are decimal, as on a disk's label. */
export function parseBytes(text: string): number {
  const match = /^(\d[\d.,'_\s]*?|\.\d+)\s*(?:([kmgtp])(i)?)?(b|bytes?)?$/i.exec(text);
  if (!match) throw badValue('Write a number and a unit, such as 500GB or 1.5TiB.');
  const [, digits = '', prefix, binary, byteUnit] = match;
  const amount = parseAmount(digits);
  if (!prefix && !byteUnit && amount < minBareBytes) throw badValue(`Add a unit, such as ${amount}GB.`);
  const power = prefix ? 'kmgtp'.indexOf(prefix.toLowerCase()) + 1 : 0;
  const bytes = Math.round(amount * (binary ? 1024 : 1000) ** power);
  if (!Number.isSafeInteger(bytes)) throw badValue('That is larger than any disk. Check the unit.');
  return bytes;
}

export function parseCacheSize(text: string): CacheSize {
  const share = /^(\d[\d.,]*)\s*%$/.exec(text)?.[1];
  if (share !== undefined) {
    const percent = parseAmount(share);
    if (percent <= 0 || percent > 100) throw badValue('Write a share above 0% and up to 100%.');
    return { percent };
  }
  const bytes = parseBytes(text);
  if (bytes < minCacheBytes) throw badValue('A cache needs at least 4MiB. Write a size such as 500GB.');
  return { bytes };
}

/** The cap in bytes on a file system of `fileSystemBytes`. */
export function cacheBytes(size: CacheSize, fileSystemBytes: number): number {
  return 'bytes' in size ? size.bytes : Math.floor((fileSystemBytes * size.percent) / 100);
}

/** Takes a decimal point or comma, and refuses a mark that could equally separate thousands. */
function parseAmount(digits: string): number {
  if (/^[1-9]\d{0,2}[.,]\d{3}$/.test(digits)) {
    const [thousands, fraction] = [digits.replace(/[.,]/, ''), Number(digits.replace(',', '.'))];
    throw badValue(`${digits} could mean ${thousands} or ${fraction}. Write it with no thousands separator.`);
  }
  if (/^\d*[.,]?\d+$/.test(digits)) return Number(digits.replace(',', '.'));
  if (/^[1-9]\d{0,2}([.,'_\s])\d{3}(\1\d{3})*$/.test(digits)) return Number(digits.replace(/\D/g, ''));
  throw badValue('Write the number with digits and at most one decimal point, such as 1.5.');
}
