/** One run. `value` is in the unit of its result. CPU time is the client's and the server's together. */
export interface Sample {
  value: number;
  cpuSecondsPerGiB?: number;
  clientPeakBytes?: number;
  serverPeakBytes?: number;
}

export interface Summary extends Omit<Sample, 'value'> {
  median: number;
  lowest: number;
  highest: number;
}

export interface Check {
  name: string;
  value: number;
  target: string;
  met: boolean;
}

export interface Result {
  work: string;
  unit?: string;
  rows?: Record<string, Summary>;
  checks: Check[];
}

export const atLeast = (name: string, value: number, bar: number): Check => ({
  name,
  value,
  target: `at least ${bar}`,
  met: value >= bar,
});
export const atMost = (name: string, value: number, bar: number): Check => ({
  name,
  value,
  target: `at most ${bar}`,
  met: value <= bar,
});

export function percentile(values: number[], rank: number) {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil((rank / 100) * values.length) - 1)]!;
}

export function summarize(samples: Sample[]): Summary {
  const at = (field: keyof Sample, rank: number) =>
    percentile(
      samples.flatMap((sample) => sample[field] ?? []),
      rank,
    );
  return {
    median: at('value', 50),
    lowest: at('value', 0),
    highest: at('value', 100),
    cpuSecondsPerGiB: at('cpuSecondsPerGiB', 50),
    clientPeakBytes: at('clientPeakBytes', 100),
    serverPeakBytes: at('serverPeakBytes', 100),
  };
}

/** A transfer as a sample: `amount` (megabytes, unless given) a second, with its cost. */
export function rateOf(
  bytes: number,
  run: {
    seconds: number;
    cpuSeconds: number;
    peakBytes: number;
    serverCpuSeconds?: number;
    serverPeakBytes?: number;
  },
  amount = bytes / 1e6,
): Sample {
  return {
    value: amount / run.seconds,
    cpuSecondsPerGiB: (run.cpuSeconds + (run.serverCpuSeconds ?? 0)) / (bytes / 2 ** 30),
    clientPeakBytes: run.peakBytes,
    serverPeakBytes: run.serverPeakBytes,
  };
}

/** A run as a sample of its seconds. */
export function durationOf(run: { seconds: number; peakBytes: number; serverPeakBytes?: number }): Sample {
  return { value: run.seconds, clientPeakBytes: run.peakBytes, serverPeakBytes: run.serverPeakBytes };
}

const figure = (value?: number) =>
  value === undefined ? '' : value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
const megabytes = (bytes?: number) => figure(bytes && bytes / 1e6);

/** A Markdown table, without the columns that no row fills. */
function table(header: string[], rows: string[][]) {
  const used = header.flatMap((_name, column) => (rows.some((row) => row[column]) ? [column] : []));
  const width = (column: number) => Math.max(...[header, ...rows].map((row) => row[column]!.length));
  const line = (row: string[]) =>
    `| ${used.map((column) => row[column]!.padEnd(width(column))).join(' | ')} |\n`;
  const rule = header.map((_name, column) => '-'.repeat(width(column)));
  return rows.length === 0 ? '' : `${[header, rule, ...rows].map(line).join('')}\n`;
}

export function renderResult({ work, unit, rows = {}, checks }: Result) {
  const measured = Object.entries(rows).map(([name, row]) => [
    name,
    figure(row.median),
    `${figure(row.lowest)} to ${figure(row.highest)}`,
    figure(row.cpuSecondsPerGiB),
    megabytes(row.clientPeakBytes),
    megabytes(row.serverPeakBytes),
  ]);
  const judged = checks.map(({ name, value, target, met }) => [
    name,
    figure(value),
    target,
    met ? 'met' : 'missed',
  ]);
  return (
    `### ${work}\n\n` +
    table(['', `Median, ${unit}`, 'Spread', 'CPU s/GiB', 'Client MB', 'Server MB'], measured) +
    table(['Check', 'Measured', 'Target', 'Result'], judged).trimEnd() +
    '\n'
  );
}
