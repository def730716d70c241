import { expect, test } from 'vitest';
import { dayMs, hourMs, minuteMs } from '../../../src/base/clock.ts';
import { listOffline, returnOffline, takeOffline } from '../../../src/workstation/index.ts';
import { twoDesks } from '../../support/desk.ts';
import { failures } from '../gate.ts';
import { expectSoon, expectStatus, pass, syncedDesk, untilHeld } from './rig.ts';

test('a reservation keeps others out, is renewed while the hub is there, and goes back with its work', async () => {
  const { hub, desk, gate, engine, colleague, atHub } = await syncedDesk({ 'site/plan': '1' });
  const place = { location: desk.at('site'), env: desk.env };
  const passForBoth = (ms: number) => hub.clock.advance(ms).then(() => pass(engine, ms));
  await takeOffline({ ...place, days: 2 });
  await expectStatus(engine).toMatchObject({ scopeReservations: 1, checkoutExpiringSoon: 0 });
  colleague.write({ 'site/theirs': '1' });
  await expect(colleague.push()).rejects.toMatchObject({ code: 'locked' });

  await passForBoth(hourMs);
  const renewedUntil = new Date(hub.clock.now() + 2 * dayMs).toISOString();
  await expect
    .poll(() => listOffline(desk))
    .toMatchObject([{ path: 'site', expiresAt: renewedUntil, confirmed: true }]);

  gate.on(/./, failures['answering 429']);
  await passForBoth(hourMs);
  expect(engine.snapshot().checkoutRenewFailures).toBe(1);
  await passForBoth(Date.parse(renewedUntil) - hub.clock.now() - 23 * hourMs);
  await expectStatus(engine).toMatchObject({ scopeReservations: 1, checkoutExpiringSoon: 1 });
  expect(await listOffline(desk)).toMatchObject([{ path: 'site', confirmed: false }]);

  gate.on(/commits/, failures['answering 429']);
  await expect
    .poll(() => passForBoth(10 * minuteMs).then(() => engine.snapshot()))
    .toMatchObject({
      activity: 'idle',
      checkoutRenewFailures: 0,
      checkoutExpiringSoon: 0,
    });
  desk.write({ 'site/plan': '2' });
  await untilHeld(engine, 'rate_limited');
  await expect(returnOffline(place)).rejects.toMatchObject({ code: 'invalid_state' });
  gate.open();
  expect(await returnOffline(place)).toMatchObject({ returned: [{ path: 'site' }] });
  expect(await atHub()).toEqual({ 'site/plan': '2' });
  await expectSoon(engine).toMatchObject({ activity: 'idle' });
  await expectStatus(engine).toMatchObject({ scopeReservations: 0 });
  await colleague.push();
});

test('with no engine, take pulls and return pushes', async () => {
  const { ana, ben } = await twoDesks({ a: '1' });
  ana.write({ a: '2' });
  await ana.push();
  expect(await ben.cli('offline', 'take', '--json')).toMatchObject({
    exitCode: 0,
    json: { path: '', changed: true },
  });
  expect(ben.tree()).toEqual({ a: '2' });
  ben.write({ a: '3' });
  expect(await ben.cli('offline', 'return')).toMatchObject({
    exitCode: 0,
    stdout: 'Returned all of film.\n',
  });
  await ana.pull();
  expect(ana.tree()).toEqual({ a: '3' });
  expect(await returnOffline({ location: ben.folder, env: ben.env })).toMatchObject({ changed: false });
});

test('any policy but allowed refuses, and what is not at the hub cannot be reserved', async () => {
  const { ana } = await twoDesks({ a: '1' });
  const take = (path: string, policy = '') =>
    takeOffline({ location: ana.at(path), env: { ...ana.env, SERVICE_PACK_AND_GO_POLICY: policy } });
  for (const policy of ['disabled', 'true', 'allow'])
    await expect(take('a', policy)).rejects.toMatchObject({ code: 'pack_and_go_disabled' });
  ana.write({ unsent: '1' });
  await expect(take('unsent')).rejects.toMatchObject({ code: 'pending_create' });
  await expect(take('nowhere')).rejects.toMatchObject({ code: 'path_not_found' });
  expect(await listOffline(ana)).toEqual([]);
  expect(await take('a', ' Allowed ')).toMatchObject({ path: 'a' });
});
