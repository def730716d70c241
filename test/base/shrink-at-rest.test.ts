import { expect, test } from 'vitest';
import { loadTrim } from '../../src/base/shrink-at-rest.ts';

const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };

test.runIf(header.glibcVersionRuntime)('the GNU C library can be asked to give memory back', async () => {
  const trim = await loadTrim();
  expect(trim).toBeTypeOf('function');
  expect(trim).not.toThrow();
});
