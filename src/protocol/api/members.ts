import { z } from 'zod';

/** As a browser's e-mail field accepts it, so `it@intranet` passes. Kept in lower case. */
export const emailSchema = z
  .string()
  .trim()
  .toLowerCase()
  .max(254)
  .regex(z.regexes.html5Email, 'must be an e-mail address, such as ana@example.com');
