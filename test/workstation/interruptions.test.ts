import { globSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { blockIdOf } from '../../src/protocol/block.ts';
import { deskAt, twoDesks } from '../support/desk.ts';
import { getTexts, putFiles } from '../support/files.ts';
import { seededBytes } from '../support/scratch.ts';
import { failures, onlyFirst, startGate } from './gate.ts';

const MiB = 1024 * 1024;

async function behindGate() {
  const { hub, ana } = await twoDesks();
  const gate = await startGate(hub.url);
  return { hub, ana, gate, ben: deskAt(gate.url, hub.owner.token) };
}

test.each(['SIGKILL', 'SIGINT'] as const)(
  'a pull ended by %s shows no partial file, and goes on from where it was',
  async (signal) => {
    const { ana, ben, gate } = await behindGate();
    ana.write({ 'large.bin': seededBytes(1, 12 * MiB) });
    await ana.push();
    gate.on(/download/, onlyFirst(8 * MiB, failures.hanging));
    const running = ben.start('pull', '--project', 'film');
    const partialBytes = () =>
      globSync(ben.at('.office-cache/partial/*')).map((path) => statSync(path).blocks * 512)[0] ?? 0;
    await expect.poll(partialBytes).toBeGreaterThan(6 * MiB);
    expect((await running.stop(signal)).exitCode).toBe(signal === 'SIGINT' ? 1 : null);
    expect(ben.tree()).toEqual({});

    gate.open();
    expect((await ben.pull()).bytesFromHub).toBeLessThan(7 * MiB);
    expect(ben.tree(blockIdOf)).toEqual(ana.tree(blockIdOf));
  },
);

test('a download that is cut again and again is taken up each time', async () => {
  const { ana, ben, gate } = await behindGate();
  ana.write({ 'large.bin': seededBytes(1, 8 * MiB) });
  await ana.push();
  gate.on(/download/, onlyFirst(2 * MiB, failures.refusing));
  await ben.pull();
  expect(ben.tree(blockIdOf)).toEqual(ana.tree(blockIdOf));
});

test('wrong bytes from the hub are never written', async () => {
  const { ana, ben, gate } = await behindGate();
  ana.write({ a: 'true' });
  await ana.push();
  gate.on(/download/, async (reply, forward) => {
    const body = Buffer.concat(await (await forward()).toArray());
    reply.end(Buffer.concat([body.subarray(0, -4), Buffer.from('fake')]));
  });
  await expect(ben.pull()).rejects.toMatchObject({ code: 'pull_incomplete', details: { paths: ['a'] } });
  expect(ben.tree()).toEqual({});
});

test('a listing with paths that lead out of the folder writes nothing there', async () => {
  const { hub, ben, gate } = await behindGate();
  await putFiles(hub.owner.client, 'film', { fine: '1' });
  const paths = ['../outside', '.office-cache/project.json', 'a/../../outside'];
  gate.on(/changes/, async (reply, forward) => {
    const page = JSON.parse(Buffer.concat(await (await forward()).toArray()).toString());
    page.entries.push(...paths.map((path) => ({ ...page.entries[0], path })));
    page.entries.push({ kind: 'deleted', path: '../kept', version: 1 });
    reply.end(JSON.stringify(page));
  });
  ben.write({ kept: '1' });
  await expect(ben.pull({ folder: ben.at('inner') })).rejects.toMatchObject({
    code: 'pull_incomplete',
    details: { paths },
  });
  expect(ben.tree()).toEqual({ kept: '1', 'inner/fine': '1' });
});

test('a push that failed before its commit does not send its blocks twice', async () => {
  const { ben, gate } = await behindGate();
  ben.write({ 'large.bin': seededBytes(1, 3 * MiB) });
  gate.on(/commits/, failures['answering 429']);
  await expect(ben.push()).rejects.toMatchObject({ code: 'rate_limited' });
  gate.open();
  expect(await ben.push()).toMatchObject({ files: 1, bytesToHub: 0 });
});

test('a commit whose answer was lost is no conflict with the next edit', async () => {
  const { hub, ben, gate } = await behindGate();
  ben.write({ a: '1' });
  gate.on(/commits/, async (reply, forward) => {
    await forward();
    failures['answering 429'](reply);
  });
  await expect(ben.push()).rejects.toMatchObject({ code: 'rate_limited' });
  gate.open();
  ben.write({ a: '2' });
  await ben.push();
  expect(await getTexts(hub.owner.client, 'film')).toEqual({ a: '2' });
});

test('a colleague’s commit that lands during a push is not overwritten', async () => {
  const { hub, ben, gate } = await behindGate();
  ben.write({ a: 'ben' });
  gate.on(/missing/, async (reply, forward) => {
    await putFiles(hub.owner.client, 'film', { a: 'ana' });
    (await forward()).pipe(reply);
  });
  await expect(ben.push()).rejects.toMatchObject({ code: 'conflict_detected', details: { paths: ['a'] } });
  expect(await getTexts(hub.owner.client, 'film')).toEqual({ a: 'ana' });
});

test('a thousand small files take a handful of requests each way', async () => {
  const { hub, ben, gate } = await behindGate();
  ben.write(Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`${n % 10}/${n}`, `${n}`])));
  await ben.push();
  await deskAt(gate.url, hub.owner.token).pull();
  expect(gate.seen.length).toBeLessThan(25);
});
