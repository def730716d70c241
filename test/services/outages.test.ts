import { expect, onTestFinished, test } from 'vitest';
import { getDeepHealth, getHealth } from '../../src/protocol/api/health.ts';
import { addProject, getTexts, putFiles } from '../support/files.ts';
import { scratchHubSettings, startTestHub } from '../support/hub.ts';
import { startRelay } from '../support/relay.ts';

test.each([
  ['database', 'databaseUrl'],
  ['storage', 's3Url'],
])(
  'an outage of the %s is a retryable refusal, shows in deep health, and heals by itself',
  async (name, setting) => {
    const settings = await scratchHubSettings();
    const relay = await startRelay(settings[setting]);
    onTestFinished(() => relay.close());
    const { client } = (await startTestHub({ settings: { ...settings, [setting]: relay.url } })).owner;
    const isWell = async () =>
      (await client.call(getDeepHealth)).checks.find((check) => check.name === name)!.ok;
    await addProject(client, 'film');
    await putFiles(client, 'film', { before: '1' });

    relay.cut();
    const refusal = { code: 'project_unreachable', status: 503, transient: true, retryAfterMs: 2000 };
    await Promise.all([
      expect(putFiles(client, 'film', { during: '2' })).rejects.toMatchObject(refusal),
      expect(getTexts(client, 'film')).rejects.toMatchObject(refusal),
    ]);
    expect(await isWell()).toBe(false);
    expect(await client.call(getHealth)).toMatchObject({ status: 'ok' });

    relay.mend();
    await putFiles(client, 'film', { after: '3' });
    expect(await getTexts(client, 'film')).toEqual({ before: '1', after: '3' });
    await expect.poll(isWell).toBe(true);
  },
);
