import type { Entry } from '../../protocol/entries.ts';
import { identityOf, type FolderState, type Head, type Synced } from './state.ts';

/** Pages of changes, put together. */
export interface Listing extends Head {
  /** Whether it is the whole project, so that a path which it lacks is not there. */
  full: boolean;
  entries: Map<string, Entry>;
}

/** Notes what the hub has that the folder lacks. It touches no file. */
export function absorb(state: FolderState, listing: Listing): void {
  const { entries, epoch, cursor, asOf } = listing;
  const before = state.head;
  if (before && before.epoch !== epoch) forgetLostHistory(state, entries);
  if (listing.full) {
    for (const path of Array.from(state.paths())) {
      if (!entries.has(path)) note(state, { kind: 'deleted', path, version: listing.sequence });
    }
  }
  for (const entry of entries.values()) note(state, entry);
  for (const path of state.paths()) if (state.at(path).sending) state.update(path, { sending: undefined });
  const sequence = Math.max(listing.sequence, before?.epoch === epoch ? before.sequence : 0);
  state.head = { epoch, cursor, sequence, asOf };
}

/**
 * After a restore, versions say nothing about which side is newer. Only paths with the same content on both
 * stay agreed. The rest of the folder becomes unsent work, which no pull overwrites or deletes.
 */
function forgetLostHistory(state: FolderState, entries: Map<string, Entry>): void {
  for (const synced of Array.from(state.synced())) {
    const entry = entries.get(synced.path);
    if (!entry || identityOf(entry) !== identityOf(synced)) state.update(synced.path, { synced: undefined });
  }
}

function note(state: FolderState, entry: Entry): void {
  const { synced, incoming, sending } = state.at(entry.path);
  if (sending === identityOf(entry))
    state.agree(entry); // The folder's own commit, whose answer was lost.
  else if (entry.kind === 'deleted' && !synced) state.agree(entry);
  // With an entry waiting, a pull that was cut short may have removed the path. Only the disk can tell.
  else if (!incoming && synced && isSame(synced, entry)) state.agree(entry, synced.stamp);
  else state.update(entry.path, { incoming: entry });
}

export function isSame(synced: Synced, entry: Entry): boolean {
  if (synced.kind !== 'file' || entry.kind !== 'file') return synced.kind === entry.kind;
  return synced.content.root === entry.content.root && synced.executable === entry.executable;
}
