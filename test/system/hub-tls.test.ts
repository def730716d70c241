import { copyFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { makeCertificate } from '../bench/harness/certificate.ts';
import { cliAs } from '../support/cli.ts';
import { startHubProcess } from '../support/hub-process.ts';
import { scratchFolder } from '../support/scratch.ts';

test('the hub serves TLS, takes a renewed certificate on SIGHUP, and keeps the old one if that is broken', async () => {
  const [served, renewed] = [
    await makeCertificate(scratchFolder(), '127.0.0.1'),
    await makeCertificate(scratchFolder(), '127.0.0.1'),
  ];
  const hub = await startHubProcess('--tls-cert', served.cert, '--tls-key', served.key);
  const trusting = async (file: string) =>
    (await cliAs(hub.url, hub.token, { SERVICE_CA_FILE: file })('nodes', 'list', '--json')).json;
  async function hangUp(logged: string) {
    hub.process.child.kill('SIGHUP');
    await expect.poll(() => hub.process.output.stderr).toContain(logged);
  }
  expect(await trusting(served.cert)).toEqual([]);

  copyFileSync(renewed.cert, served.cert);
  await hangUp('kept the old certificate');
  expect(await trusting(renewed.cert)).toMatchObject({ code: 'hub_unreachable' });

  copyFileSync(renewed.key, served.key);
  await hangUp('read the certificate again');
  expect(await trusting(renewed.cert)).toEqual([]);
});
