import { isoTime } from '../base/clock.ts';
import { sum } from '../base/lists.ts';
import { version } from '../base/version.ts';
import { fingerprintOf } from '../protocol/identity.ts';
import { formatHostPort } from '../settings/addresses.ts';
import type { CacheNode } from './node.ts';
import type { CacheStatus, HubStatus, StoreStatus, WarmingStatus } from './requests.ts';

// All of this comes from memory, so that watching a cache does not wake its disks.

const isoOrNull = (ms: number | null | undefined): string | null =>
  typeof ms === 'number' ? isoTime(ms) : null;

function hubStatus({ link, books, options }: CacheNode): HubStatus {
  const url = new URL(options.settings.hubUrl);
  return {
    url: url.origin + url.pathname.replace(/\/$/, ''),
    state: link.state,
    code: link.failure?.code ?? null,
    error: link.failure?.message ?? null,
    approved: link.accepted ? link.accepted.session !== null : null,
    lastAnnounceAt: isoOrNull(link.accepted?.time),
    rttMs: link.rttMs ?? null,
    clockOffsetMs: books.time.offsetMs,
  };
}

function storeStatus({ store, books, warming }: CacheNode): StoreStatus {
  const { scrub, ...stats } = store.stats();
  const { hits, misses } = books.usage.sinceStart();
  return {
    ...stats,
    pins: warming.reports().length,
    hits,
    misses,
    hitRate: hits + misses === 0 ? null : hits / (hits + misses),
    scrub: { ...scrub, lastFinishedAt: isoOrNull(scrub.lastFinishedAt) },
  };
}

function warmingStatus({ warming, pacer, books }: CacheNode): WarmingStatus {
  return {
    ...pacer.limits,
    bytesWarmed: books.usage.sinceStart().bytesWarmed,
    pins: warming.reports().map(({ pin, report: { pinId, reason, ...report }, listedAt }) => ({
      id: pinId,
      projectId: pin.projectId,
      project: pin.projectName,
      path: pin.path,
      ...report,
      reason: reason ?? null,
      listedAt: isoOrNull(listedAt),
    })),
  };
}

export function cacheStatus(node: CacheNode): CacheStatus {
  const { link, lan, options, books } = node;
  const { peerId } = options.identity;
  const { bytesFromHub, bytesServed } = books.usage.sinceStart();
  const peers = lan.peers().map((peer) => ({ ...peer, rttMs: peer.rttMs ?? null }));
  const rtts = peers.flatMap(({ rttMs }) => rttMs ?? []);
  const warming = warmingStatus(node);
  return {
    engine: 'cache',
    version,
    uptimeSeconds: Math.floor((options.clock.monotonic() - node.startedAt) / 1000),
    name: link.accepted?.name ?? null,
    peerId,
    fingerprint: fingerprintOf(peerId),
    dataDir: options.folder.path,
    port: lan.port,
    addresses: node.addresses().map(formatHostPort),
    mdns: lan.mdnsStatus(),
    serving: node.revocations.current !== undefined,
    auth: link.accepted?.session && link.state !== 'refused' ? 'signed in' : 'signed out',
    hub: hubStatus(node),
    peers,
    peerCount: new Set(peers.map((peer) => peer.peerId)).size,
    connectionCount: peers.length,
    meanRttMs: rtts.length === 0 ? null : sum(rtts) / rtts.length,
    bandwidth: { bytesIn: bytesFromHub, bytesOut: bytesServed },
    blockStore: storeStatus(node),
    warming,
    lastSequenceId: warming.pins.length === 0 ? null : Math.max(...warming.pins.map((pin) => pin.sequence)),
    encryption: { atRest: 'AES-256-GCM', projectKeys: node.keys.count },
    grantsDenied: Object.fromEntries(node.gate.denied),
    recentErrors: node.faults.recent(),
    findings: node.findings,
    unfinishedRun: node.unfinishedRun,
  };
}
