import { expect, test } from 'vitest';
import { dayMs, minuteMs } from '../../../src/base/clock.ts';
import { deviceClient } from '../../../src/hub-client/device-client.ts';
import { createKey, revokeCredential } from '../../../src/hub/accounts/credentials.ts';
import { revokeDevice } from '../../../src/hub/accounts/devices.ts';
import { createPasswordLink, inviteMember } from '../../../src/hub/accounts/invitations.ts';
import { removeMember, setMemberRole } from '../../../src/hub/accounts/members.ts';
import { setProjectAccess } from '../../../src/hub/accounts/sharing.ts';
import { changeNode } from '../../../src/hub/caches/change-node.ts';
import { approveNode, enrollNode, reEnrollNode, revokeNode } from '../../../src/hub/caches/enrollment.ts';
import { deletePath } from '../../../src/hub/history/delete-and-move.ts';
import { cancelJob } from '../../../src/hub/jobs/jobs.ts';
import { breakLock } from '../../../src/hub/locks/end.ts';
import { deleteProject } from '../../../src/hub/retention/delete-project.ts';
import { markDeviceLost } from '../../../src/hub/revocation/admin-actions.ts';
import { createWebhook, removeWebhook, rotateWebhook } from '../../../src/hub/webhooks/manage.ts';
import { listActivity } from '../../../src/protocol/api/activity.ts';
import { issueGrant } from '../../../src/protocol/api/grants.ts';
import { releaseLock, renewLocks, takeLock } from '../../../src/protocol/api/locks.ts';
import { setOrgSetting } from '../../../src/protocol/api/org.ts';
import * as api from '../../../src/protocol/api/quarantine.ts';
import { maxChangesPerCommit } from '../../../src/protocol/entries.ts';
import { cutFile, getTexts, putBlocks } from '../../support/files.ts';
import { codeOf } from '../../support/project.ts';
import { params } from '../../support/team.ts';
import { push, quarantined, run, startWatched } from './rig.ts';

test('the alert bar notifies the owners once, and blocks nothing', async () => {
  const { hub, ana, states, inbox, events } = await startWatched();
  const admin = await hub.addUser('admin');
  await push(ana, run(0, 5, 'a'));
  await push(ana, run(5, 9, 'a'));
  await hub.clock.advance(dayMs);
  await push(ana, run(0, 9, 'b'));
  expect(await states()).toEqual(['alert-only']);
  expect(await inbox(hub.owner)).toEqual(['Quarantine alert: ana is overwriting many files']);
  expect([await inbox(admin), await inbox(ana)]).toEqual([[], []]);
  expect(await events('quarantine')).toEqual(['quarantine.alerted: Raised an alert on the writes of ana']);
});

test('an alert expires after 7 days, and then no longer suppresses another', async () => {
  const { hub, ana, states, events } = await startWatched();
  await push(ana, run(0, 5, 'a'));
  await hub.clock.advance(7 * dayMs - 1);
  expect(await states()).toEqual(['alert-only']);
  await hub.clock.advance(1);
  expect(await states()).toEqual(['expired']);
  await push(ana, run(0, 5, 'b'));
  expect(await states()).toEqual(['alert-only', 'expired']);
  await expect
    .poll(() => hub.clock.advance(minuteMs).then(() => events('quarantine.expired')))
    .toHaveLength(1);
});

test('a dismissed alert is cleared, and its overwrites still count toward the block bar', async () => {
  const { ana, states, dismiss, release } = await startWatched();
  await push(ana, run(0, 5, 'a'));
  await expect(release()).rejects.toMatchObject({ code: 'invalid_state' });
  expect(await dismiss()).toMatchObject({ state: 'cleared', changed: true, closedBy: 'acme-owner' });
  expect(await dismiss()).toMatchObject({ state: 'cleared', changed: false });
  await push(ana, run(5, 6, 'a'));
  expect(await states()).toEqual(['cleared']);
  await push(ana, run(0, 4, 'b'));
  expect(await states()).toEqual(['alert-only', 'cleared']);
  await expect(push(ana, run(6, 10, 'a'))).rejects.toMatchObject(quarantined);
});

test("a block refuses all of its commit, then the user's writes and locks on every machine, and never expires", async () => {
  const { hub, ana, ben, states, dismiss, inbox } = await startWatched();
  const { lock } = await ana.client.call(takeLock, { params, body: { path: 'mine' } });
  const before = await getTexts(ana.client, 'film');
  await expect(push(ana, { ...run(0, 10, 'bad'), note: 'pay' })).rejects.toMatchObject({
    ...quarantined,
    message: expect.stringContaining('quarantine release inc_'),
  });
  expect(await getTexts(ana.client, 'film')).toEqual(before);

  const { client, actor } = await hub.signIn(ana.userId, 'laptop');
  for (const write of [
    () => push({ client }, { one: '1' }),
    () => push({ client }, { 'f1.psd': null }),
    () => putBlocks(client, 'film', cutFile('x').blocks),
    () => deletePath(hub.hub, actor, 'film', 'f1.psd'),
    () => createKey(hub.hub, actor, 'film', { name: 'way round', access: 'write' }),
    () => client.call(takeLock, { params, body: { path: 'b' } }),
    () => client.call(renewLocks, { params, body: { ids: [lock.id] } }),
    () => client.call(issueGrant, { params, body: { access: 'write' } }),
  ])
    await expect(write()).rejects.toMatchObject(quarantined);
  await client.call(issueGrant, { params, body: { access: 'read' } });
  expect(await client.call(releaseLock, { params: { ...params, lock: lock.id } })).toEqual({ changed: true });
  await push(ben, { one: '1' });
  expect(await inbox(hub.owner)).toEqual(['Quarantine: the writes of ana are blocked']);
  expect(await inbox(ana)).toEqual(['Your writes are quarantined']);

  await expect(dismiss()).rejects.toMatchObject({ code: 'invalid_state' });
  await hub.clock.advance(4000 * dayMs);
  await hub.restart();
  expect(await states()).toEqual(['blocked']);
  await expect(push(ana, { two: '2' })).rejects.toMatchObject(quarantined);
});

test('after a release the same push goes through once, and other content is counted as ever', async () => {
  const { hub, ana, states, release, events } = await startWatched();
  const bulk = { ...run(0, 15, 'graded'), ...run(15, 30, null), ...run(0, 15, 'new', (n) => `x${n}`) };
  await expect(push(ana, bulk)).rejects.toMatchObject(quarantined);
  expect(await release()).toMatchObject({ state: 'released', changed: true });
  expect(await release()).toMatchObject({ state: 'released', changed: false });
  await hub.clock.advance(dayMs);
  await push(ana, bulk);
  expect(await states()).toEqual(['released']);
  expect(await events('quarantine')).toEqual([
    'quarantine.applied: Quarantined the writes of ana',
    'quarantine.released: Released the quarantine of ana',
  ]);

  await expect(push(ana, run(0, 15, 'bad'))).rejects.toMatchObject(quarantined);
  await release();
  await expect(push(ana, run(0, 15, 'worse'))).rejects.toMatchObject(quarantined);
});

test('one release is enough for a push of several commits, and covers nothing after it', async () => {
  const files = maxChangesPerCommit + 20;
  const { ana, release } = await startWatched({ files });
  await expect(push(ana, run(0, files, 'graded'))).rejects.toMatchObject(quarantined);
  await release();
  await push(ana, run(0, files, 'graded'));
  await expect(push(ana, run(0, 10, 'bad'))).rejects.toMatchObject(quarantined);
});

test('an admin blocks a person or a project key by hand, and releases them', async () => {
  const { hub, ana } = await startWatched();
  const { client } = await hub.addUser('admin');
  const apply = (user: string) => client.call(api.applyQuarantine, { body: { user, reason: 'Phished' } });
  const block = await apply('ANA@example.com');
  expect(block).toMatchObject({
    state: 'blocked',
    trigger: 'manual',
    openedBy: 'admin',
    reason: 'Phished',
    changed: true,
  });
  expect(await apply(ana.userId)).toMatchObject({ id: block.id, changed: false });
  await expect(apply('nobody@example.com')).rejects.toMatchObject({ code: 'not_found' });
  await expect(push(ana, { a: '1' })).rejects.toMatchObject(quarantined);
  await client.call(api.releaseIncident, { params: { incident: block.id } });
  await push(ana, { a: '1' });

  const key = await createKey(hub.hub, ana.actor, 'film', { name: 'farm', access: 'write' });
  const farm = await deviceClient({
    url: hub.url,
    token: key.token,
    org: 'acme',
    device: ana.device,
    label: 'farm',
  });
  await apply(key.id);
  await expect(push({ client: farm }, { b: '1' })).rejects.toMatchObject(quarantined);
  await apply(hub.owner.userId);
  await expect(deleteProject(hub.hub, hub.owner.actor, 'film')).rejects.toMatchObject(quarantined);
});

test('a blocked admin or owner needs someone else to release them, and cannot make that someone', async () => {
  const { hub, ana, states } = await startWatched();
  const [admin, owner] = [await hub.addUser('admin'), await hub.addUser('owner', 'second')];
  await push(await hub.signIn(ana.userId, 'laptop'), { notes: 'new' });
  for (const [round, { client, actor }] of [admin, owner].entries()) {
    const { details } = await push({ client }, run(0, 10, `bad ${round}`)).catch((error) => error);
    const request = { params: { incident: details.incidentId } };
    for (const wayRound of [
      () => client.call(api.releaseIncident, request),
      () => client.call(api.applyQuarantine, { body: { user: hub.owner.userId, reason: '' } }),
      () => client.call(setOrgSetting, { params: { key: 'block-bar' }, body: { value: 9999 } }),
      () => client.call(api.rollBackIncident, request),
      () => revokeCredential(hub.hub, actor, ana.actor.credentialKind, ana.actor.credentialId),
      () => revokeDevice(hub.hub, actor, 'laptop'),
      () => inviteMember(hub.hub, actor, { email: 'x@example.com', role: 'admin', hubUrl: hub.url }),
      () => createPasswordLink(hub.hub, actor, ana.userId, hub.url),
      () => setMemberRole(hub.hub, actor, ana.userId, 'admin'),
      () => removeMember(hub.hub, actor, ana.userId),
    ])
      await expect(wayRound()).rejects.toMatchObject(quarantined);
    expect(await states()).toContain('blocked');
    await hub.owner.client.call(api.releaseIncident, request);
  }
  expect(await states()).toEqual(['released', 'released']);
});

test('a blocked owner can neither cancel their roll-back nor change access, locks, caches or webhooks', async () => {
  const { hub: rig, ana, first } = await startWatched();
  const { hub, owner } = rig;
  await hub.background.stop();
  const { actor, client } = await rig.addUser('owner', 'second');
  await enrollNode(hub, owner.actor, { name: 'nas', hubUrl: rig.url });
  await expect(push({ client }, run(0, 10, 'bad'))).rejects.toMatchObject(quarantined);
  const { jobId } = await owner.client.call(api.rollBackIncident, await first());
  const attempts = [
    cancelJob(hub, actor, jobId!),
    setProjectAccess(hub, actor, { project: 'film', member: ana.userId, access: null }),
    breakLock(hub, actor, 'film', { id: 'any', reason: '' }),
    enrollNode(hub, actor, { name: 'other', hubUrl: rig.url }),
    reEnrollNode(hub, actor, 'nas', { hubUrl: rig.url }),
    approveNode(hub, actor, 'nas'),
    changeNode(hub, actor, 'nas', { site: 'away' }),
    revokeNode(hub, actor, 'nas'),
    markDeviceLost(hub, actor, 'any'),
    createWebhook(hub, actor, { url: rig.url, description: '' }),
    rotateWebhook(hub, actor, 'any'),
    removeWebhook(hub, actor, 'any'),
  ];
  expect(await Promise.all(attempts.map(codeOf))).toEqual(attempts.map(() => 'quarantined'));
});

test('two blocked admins cannot release each other', async () => {
  const { hub, first } = await startWatched();
  const admins = [await hub.addUser('admin'), await hub.addUser('admin', 'second')];
  for (const admin of admins) await expect(push(admin, run(0, 10, 'bad'))).rejects.toMatchObject(quarantined);
  await expect(admins[0]!.client.call(api.releaseIncident, await first())).rejects.toMatchObject(quarantined);
});

test('an owner releases their own block if every other owner is blocked too, and the admins are told', async () => {
  const { hub, release, inbox } = await startWatched();
  const [admin, second] = [await hub.addUser('admin'), await hub.addUser('owner', 'second')];
  for (const owner of [second, hub.owner])
    await expect(push(owner, run(0, 10, 'bad'))).rejects.toMatchObject(quarantined);
  expect(await release()).toMatchObject({ state: 'released', user: { id: hub.owner.userId } });
  expect(await inbox(admin)).toContain('acme-owner released their own quarantine');
});

test('members can neither see nor end an incident, and other organizations cannot find it', async () => {
  const { hub, ana, first } = await startWatched();
  await expect(push(ana, run(0, 10, 'bad'))).rejects.toMatchObject(quarantined);
  const stranger = await hub.addOrg('other');
  const request = await first();
  for (const endpoint of [
    api.getIncident,
    api.releaseIncident,
    api.dismissIncident,
    api.previewRollBack,
    api.rollBackIncident,
  ]) {
    await expect(ana.client.call(endpoint, request)).rejects.toMatchObject({ code: 'admin_role_required' });
    await expect(stranger.client.call(endpoint, request)).rejects.toMatchObject({ code: 'not_found' });
  }
  expect(await stranger.client.call(api.listIncidents)).toEqual([]);
  const feedOf = async ({ client }) => JSON.stringify(await client.call(listActivity));
  expect(await feedOf(hub.owner)).toContain('quarantine.applied');
  expect(await feedOf(ana)).not.toContain('quarantine');
});
