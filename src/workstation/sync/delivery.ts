import { lstatSync } from 'node:fs';
import { formatCount } from '../../base/format.ts';
import { maxChangesPerCommit, type Change } from '../../protocol/entries.ts';
import { asRefusal, isRefusal, Refusal } from '../../protocol/refusal.ts';
import { absorb } from '../folder/absorb.ts';
import { foldersHolding } from '../folder/paths.ts';
import { stampOf } from '../folder/stamp.ts';
import { identityOf } from '../folder/state.ts';
import { LocalTree } from '../folder/tree.ts';
import type { Line } from '../line/line.ts';
import { listFromHub } from '../line/listing.ts';
import { offerToCaches, Uploader } from '../line/upload.ts';
import { inRuns } from '../pace.ts';
import { commitChanges } from '../push/commits.ts';
import { readChanges, stampsOf, type ChangedFile } from '../push/read-changes.ts';
import type { SurveyedFile } from '../push/survey.ts';
import { withProblems, type PathProblem } from '../report.ts';
import type { Backlog } from './backlog.ts';
import { orderChanges, type Load } from './load.ts';
import { conflictCodes, roomCodes } from './retry.ts';
import type { Shift } from './shift.ts';
import { UploadNotice } from './upload-notice.ts';

export interface DeliveryHooks {
  /** These paths need another look, because the disk or the hub has moved on. */
  lookAgain: (paths: string[]) => void;
  /** The hub has entries that the folder lacks. */
  wantPull: () => void;
}

/** Half a commit's changes, since each file may come with a deletion. */
const perCommit = { count: maxChangesPerCommit / 2, bytes: 256 * 1024 * 1024 };
/** A new version this large takes long enough for a colleague to save over it, so it is locked meanwhile. */
const lockFromBytes = 8 * 1024 * 1024;

export function unreadable(problems: readonly PathProblem[]): Refusal {
  return new Refusal(
    'push_incomplete',
    withProblems(`${formatCount(problems.length, 'path')} could not be read:`, problems),
  );
}

/** Gets loads to the hub. Uploads run beside pulls, and only commits take a turn at the folder's state. */
export class Delivery {
  readonly #shift: Shift;
  readonly #backlog: Backlog;
  readonly #hooks: DeliveryHooks;
  /** A commit may have landed unanswered. Only a listing tells, and it must come before the next commit. */
  #mustList = true;
  #uploader: Uploader | undefined;

  constructor(shift: Shift, backlog: Backlog, hooks: DeliveryHooks) {
    this.#shift = shift;
    this.#backlog = backlog;
    this.#hooks = hooks;
  }

  get blocksQueued(): number {
    return this.#uploader?.blocksQueued ?? 0;
  }

  /** Each path of the load ends up committed, held, or handed back for another look. */
  async send({ changes, moved, files }: Load): Promise<void> {
    const { folder, contact, signal, faults } = this.#shift;
    const left = new Set(
      [...changes, ...moved.map(({ change }) => change), ...files].map(({ path }) => path),
    );
    const total = left.size;
    if (total === 0) return;
    const outage = this.#backlog.standingOutage;
    if (outage) return this.#backlog.hold(left, outage);
    try {
      await using line = await contact.openLine('write', signal);
      await using notice = new UploadNotice(line, () => left.size);
      const { first, withNewFiles, last } = orderChanges({ changes, moved, files }, folder.state);
      await this.#commit(line, first, moved, left);
      try {
        // Small files go first, so that they do not wait behind a large one.
        for (const run of inRuns(
          files.toSorted((a, b) => a.size - b.size),
          ({ size }) => size,
          perCommit,
        )) {
          const uploaded = await this.#upload(line, await this.#lock(notice, run, left), left);
          const from = withNewFiles.filter(({ path }) => left.has(path));
          await this.#commit(line, from.slice(0, run.filter(({ synced }) => !synced).length), uploaded, left);
          await notice.unlock();
        }
      } catch (error) {
        // A hub that has no room still takes deletions.
        if (!isRefusal(error, ...roomCodes)) throw error;
        this.#hold(
          files.map(({ path }) => path).filter((path) => left.has(path)),
          error,
          left,
        );
      }
      await this.#commit(
        line,
        [...withNewFiles, ...last].filter(({ path }) => left.has(path)),
        [],
        left,
      );
      if (this.#backlog.size === 0) faults.recovered('push', 'All that was held has been sent.');
    } catch (error) {
      signal.throwIfAborted();
      this.#hold(Array.from(left), asRefusal(error), left);
    }
  }

  #hold(paths: readonly string[], refusal: Refusal, left: Set<string>): void {
    for (const path of paths) left.delete(path);
    this.#backlog.hold(paths, refusal);
    // The pull that follows settles a conflict, so it is no fault.
    if (isRefusal(refusal, ...conflictCodes)) this.#hooks.wantPull();
    else this.#shift.faults.report('push', refusal);
    if (!isRefusal(refusal, 'chunk_missing')) return;
    for (const path of paths) delete this.#backlog.at(path)?.uploaded;
  }

  /** Gives the files that nobody else is known to have locked. */
  async #lock(notice: UploadNotice, files: SurveyedFile[], left: Set<string>): Promise<SurveyedFile[]> {
    for (const file of files) {
      if (!file.synced || file.size < lockFromBytes || this.#uploadedEarlier(file)) continue;
      const refusal = await notice.lock(file.path);
      if (refusal) this.#hold([file.path], refusal, left);
    }
    return files.filter(({ path }) => left.has(path));
  }

  #uploadedEarlier({ path, location, synced }: SurveyedFile): ChangedFile | undefined {
    const earlier = this.#backlog.at(path)?.uploaded;
    if (!earlier || earlier.change.base !== (synced?.version ?? null)) return undefined;
    const stats = lstatSync(location, { throwIfNoEntry: false });
    return stats && stampOf(stats) === stampOf(earlier.stats) ? earlier : undefined;
  }

  async #upload(line: Line, files: SurveyedFile[], left: Set<string>): Promise<ChangedFile[]> {
    const { folder, signal, bandwidth, inTurn } = this.#shift;
    const earlier = new Map(files.map((file) => [file.path, this.#uploadedEarlier(file)]));
    const fresh = files.filter(({ path }) => !earlier.get(path));
    for (const { path } of fresh) delete this.#backlog.at(path)?.uploaded;
    const uploader = (this.#uploader = new Uploader(line));
    const { changed, unchanged, failed } = await readChanges(folder, fresh, uploader, { signal }).finally(
      () => {
        this.#uploader = undefined;
        bandwidth.bytesOut += uploader.bytesSent;
      },
    );
    if (failed.length > 0)
      this.#hold(
        failed.map(({ path }) => path),
        unreadable(failed),
        left,
      );
    if (unchanged.length > 0) {
      await inTurn(() => {
        for (const { synced, stamp } of unchanged) {
          const now = folder.state.at(synced.path).synced;
          if (now?.version === synced.version)
            folder.state.update(synced.path, { synced: { ...now, stamp } });
        }
        return folder.state.save();
      });
    }
    for (const file of changed) this.#backlog.at(file.change.path)!.uploaded = file;
    // The others have gone or were only touched, which one more look confirms.
    const others = fresh.filter(({ path }) => !this.#backlog.at(path)?.uploaded && left.delete(path));
    this.#hooks.lookAgain(others.map(({ path }) => path));
    return [...earlier.values().filter((file) => file !== undefined), ...changed];
  }

  /** Commits what the hub will take, and holds the paths that it refuses. */
  async #commit(line: Line, others: Change[], files: ChangedFile[], left: Set<string>): Promise<void> {
    const { folder, bandwidth, log, inTurn } = this.#shift;
    const all = [...others, ...files.map(({ change }) => change)];
    const landed = new Set<string>();
    for (let changes = all; changes.length > 0; changes = changes.filter(({ path }) => left.has(path))) {
      try {
        await inTurn(() => this.#commitInTurn(line, changes, stampsOf(files), { left, landed }));
      } catch (error) {
        const waiting = changes.filter(({ path }) => left.has(path));
        const refused = isRefusal(error) ? this.#refusedBy(error, waiting) : [];
        if (refused.length === 0) throw error;
        this.#hold(refused, asRefusal(error), left);
      }
    }
    if (landed.size === 0) return;
    log.info({ changes: landed.size, sequence: folder.state.head?.sequence }, 'Pushed.');
    const committed = files.filter(({ change }) => landed.has(change.path));
    for (const { change, content, spans } of committed)
      if (change.kind === 'file') folder.layouts.remember(content, spans);
    bandwidth.bytesOut += await offerToCaches(line, committed);
  }

  async #commitInTurn(
    line: Line,
    changes: Change[],
    stamps: Map<string, string>,
    { left, landed }: { left: Set<string>; landed: Set<string> },
  ): Promise<void> {
    const { state, root, rules } = this.#shift.folder;
    if (this.#mustList) absorb(state, await listFromHub(line, { cursor: state.head?.cursor ?? null }));
    const tree = new LocalTree(root, rules);
    const { sound = [], stale = [] } = Object.groupBy(changes, ({ path, base, kind }) => {
      const { synced, incoming } = state.at(path);
      const isBack = kind === 'deleted' && tree.find(path)?.kind === synced?.kind;
      return incoming || (synced?.version ?? null) !== base || isBack ? 'stale' : 'sound';
    });
    for (const { path } of stale) left.delete(path);
    this.#hooks.lookAgain(stale.map(({ path }) => path));

    this.#mustList = true;
    await commitChanges(state, line, {
      changes: sound,
      stamps,
      onLanded: (commit) => {
        for (const { path } of commit) {
          this.#backlog.drop(path);
          left.delete(path);
          landed.add(path);
        }
      },
    });
    this.#mustList = false;
  }

  /** The paths without which the hub may take the rest. None, if it would refuse anything. */
  #refusedBy(refusal: Refusal, changes: Change[]): string[] {
    const { paths } = refusal.details;
    const named = new Set<unknown>(Array.isArray(paths) ? paths : []);
    // New folders need room too, unlike the deletions and moves that they travel with.
    const lacksRoom = isRefusal(refusal, ...roomCodes);
    const refused = changes.filter(({ path, kind }) => named.has(path) || (lacksRoom && kind === 'folder'));

    // A file that is being moved must not vanish from its old place meanwhile, nor a folder from around it.
    const contents = new Set(refused.filter(({ kind }) => kind === 'file').map(identityOf));
    const above = foldersHolding(refused.map(({ path }) => path));
    const tied = changes.filter(({ path, kind }) => {
      const synced = kind === 'deleted' && this.#shift.folder.state.at(path).synced;
      return synced && (above.has(path) || contents.has(identityOf(synced)));
    });
    return Array.from(new Set([...refused, ...tied]), ({ path }) => path);
  }
}
