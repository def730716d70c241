import { Refusal } from '../protocol/refusal.ts';

/**
 * What every parser in this folder throws. `fix` never repeats the text that was given, which may be a secret
 * pasted in the wrong place.
 */
export function badValue(fix: string): Refusal {
  return new Refusal('config_parse_error', fix);
}

export function parseSwitch(text: string): boolean {
  if (/^(true|yes|y|on|1|enabled?)$/i.test(text)) return true;
  if (/^(false|no|n|off|0|disabled?)$/i.test(text)) return false;
  throw badValue('Write true or false.');
}

/** A parser for one of a few words, in any case. */
export function oneOf<const Word extends string>(...words: Word[]): (text: string) => Word {
  return (text) => {
    const word = words.find((candidate) => candidate === text.toLowerCase());
    if (word === undefined) throw badValue(`Write one of: ${words.join(', ')}.`);
    return word;
  };
}

/** Items separated by commas, semicolons or spaces. */
export function splitList(text: string): string[] {
  return text.split(/[\s,;]+/).filter(Boolean);
}
