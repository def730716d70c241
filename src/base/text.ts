/**
 * The text of a file as people save it: UTF-8 or UTF-16, with or without a byte order mark, or else Windows'
 * Western code page. Line ends are left as they are.
 */
export function decodeText(bytes: Uint8Array): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return decode('utf-16le', bytes);
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) return decode('utf-16be', bytes);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return decode('windows-1252', bytes);
  }
}

/** The lines of such a file, however they end. */
export function decodeLines(bytes: Uint8Array): string[] {
  return decodeText(bytes).split(/\r*\n|\r/);
}

function decode(encoding: string, bytes: Uint8Array): string {
  return new TextDecoder(encoding).decode(bytes);
}
