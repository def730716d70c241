import { findCaches } from '../../../dist/lan/reader/office.js';
import { credentialOf, openAccount } from '../../../dist/workstation/account/account.js';
import { loadSettings } from '../../../dist/workstation/account/home.js';
import { renewPass } from '../../../dist/workstation/account/passes.js';
import { Downloader } from '../../../dist/workstation/line/download.js';
import { Line } from '../../../dist/workstation/line/line.js';
import { listFromHub } from '../../../dist/workstation/line/listing.js';
import { fetchSpans } from '../../../dist/workstation/line/spans.js';

/** A project's data blocks, and a way to connect to the cache as the workstation in the environment. */
export async function openProject(name: string) {
  const settings = loadSettings();
  const account = await openAccount(settings, await credentialOf(settings));
  await using line = await Line.open(account, name, 'read');
  const { entries } = await listFromHub(line, { cursor: null });
  const contents = [...entries.values()].flatMap((entry) => (entry.kind === 'file' ? [entry.content] : []));
  const spans = (await fetchSpans(new Downloader(line), contents)).flat() as { id: string; size: number }[];
  const { grant, list } = await renewPass(account, line.project, 'read');
  const { lane, mdns } = settings;
  return {
    wants: spans.map(({ id, size }) => ({ id, maxBytes: size })),
    connect: () => findCaches({ identity: account.device, grant, list, lane, mdns, hubAway: false }),
  };
}
