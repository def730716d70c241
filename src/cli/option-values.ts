import { InvalidArgumentError } from 'commander';
import { ZodError, type ZodType } from 'zod';
import { messageOf } from '../base/errors.ts';

/** Makes a parser or a schema into one for commander, so that a bad value is a usage error that names its option. */
export function parsedBy<T>(parser: ((text: string) => T) | ZodType<T, string>): (text: string) => T {
  return (text) => {
    try {
      return typeof parser === 'function' ? parser(text) : parser.parse(text);
    } catch (error) {
      throw new InvalidArgumentError(
        error instanceof ZodError ? `${error.issues[0]?.message}.` : messageOf(error),
      );
    }
  };
}
