import { z } from 'zod';
import { isoTime, type Clock } from '../../base/clock.ts';
import { sum } from '../../base/lists.ts';
import type { ErrorCode } from '../../protocol/error-codes.ts';
import { isRefusal, Refusal } from '../../protocol/refusal.ts';
import type { ChangedFile } from '../push/read-changes.ts';
import { readStored, store } from '../stored.ts';
import { isSignedOut } from './contact.ts';
import { retryDelayMs, roomCodes, stuckAfterAttempts } from './retry.ts';
import type { HeldGroup, QueueStatus } from './status.ts';

/** One path at which the folder has something that the hub lacks. */
export interface Work {
  path: string;
  kind: 'file' | 'folder' | 'deleted';
  bytes: number;
  isNew: boolean;
  since: number;
  attempts: number;
  hold?: Hold;
  /** The file, as it was when its blocks reached the hub. A retry then needs only the commit. */
  uploaded?: ChangedFile;
  /** A deletion that was in doubt, and that the user has confirmed. */
  confirmed?: boolean;
}

/** Why some work waits. There is one for each code. */
interface Hold {
  refusal: Refusal;
  /** On the monotonic clock. Infinity while it is being retried, or if only the user can end it. */
  retryAt: number;
}

const savedSchema = z.object({
  holds: z.array(
    z.object({
      code: z.string(),
      error: z.string(),
      work: z.array(
        z.tuple([
          z.string(),
          z.enum(['file', 'folder', 'deleted']),
          z.number(),
          z.boolean(),
          z.number(),
          z.number(),
        ]),
      ),
    }),
  ),
});

const mostPathsListed = 20;

/**
 * The work that the engine knows of. What is unsent follows from the disk and the folder's state alone, so losing
 * this loses nothing. It is saved to keep ages and attempts, and which deletions are in doubt, across a restart.
 */
export class Backlog {
  readonly #file: string;
  readonly #clock: Clock;
  readonly #work = new Map<string, Work>();
  readonly #holds = new Map<string, Hold>();
  #unsaved = false;

  private constructor(file: string, clock: Clock) {
    this.#file = file;
    this.#clock = clock;
  }

  /** All that was held is due at once. */
  static async load(file: string, clock: Clock): Promise<Backlog> {
    const backlog = new Backlog(file, clock);
    for (const { code, error, work } of (await readStored(file, savedSchema))?.holds ?? []) {
      const hold = { refusal: new Refusal(code as ErrorCode, error), retryAt: -Infinity };
      backlog.#holds.set(code, hold);
      for (const [path, kind, bytes, isNew, since, attempts] of work)
        backlog.#work.set(path, { path, kind, bytes, isNew, since, attempts, hold });
    }
    return backlog;
  }

  get size(): number {
    return this.#work.size;
  }

  at(path: string): Work | undefined {
    return this.#work.get(path);
  }

  paths(): IteratorObject<string> {
    return this.#work.keys();
  }

  note(found: Pick<Work, 'path' | 'kind' | 'bytes' | 'isNew'>): void {
    const known = this.#work.get(found.path);
    if (known?.kind === found.kind) return void Object.assign(known, found);
    this.drop(found.path);
    this.#work.set(found.path, { ...found, since: this.#clock.now(), attempts: 0 });
  }

  drop(path: string): void {
    this.#unsaved ||= this.#work.get(path)?.hold !== undefined;
    this.#work.delete(path);
  }

  /** Counts a failed attempt at these paths, and sets a time for the next. */
  hold(paths: Iterable<string>, refusal: Refusal): void {
    const hold = this.#holds.get(refusal.code) ?? { refusal, retryAt: Infinity };
    let attempts = Infinity;
    for (const path of paths) {
      const work = this.#work.get(path);
      if (!work) continue;
      this.#unsaved ||= work.hold !== hold || work.attempts < stuckAfterAttempts;
      work.attempts += Number(!isRefusal(refusal, 'confirmation_required'));
      work.hold = hold;
      attempts = Math.min(attempts, work.attempts);
    }
    if (attempts === Infinity) return;
    hold.refusal = refusal;
    hold.retryAt = Math.min(hold.retryAt, this.#clock.monotonic() + retryDelayMs(refusal, attempts));
    this.#holds.set(refusal.code, hold);
  }

  /** A refusal that any request would get now, so that new work should wait with the rest. */
  get standingOutage(): Refusal | undefined {
    const now = this.#clock.monotonic();
    return this.#holds
      .values()
      .find(({ refusal, retryAt }) => refusal.transient && retryAt > now && retryAt < Infinity)?.refusal;
  }

  makeDue(chosen: (refusal: Refusal) => boolean): void {
    for (const hold of this.#holds.values()) if (chosen(hold.refusal)) hold.retryAt = -Infinity;
  }

  get msUntilDue(): number {
    return Math.min(...this.#holds.values().map(({ retryAt }) => retryAt - this.#clock.monotonic()));
  }

  /** The paths whose time has come. The caller must send each, drop it or hold it again. */
  takeDue(): string[] {
    const now = this.#clock.monotonic();
    const due = new Set<Hold | undefined>(this.#holds.values().filter(({ retryAt }) => retryAt <= now));
    for (const hold of due) hold!.retryAt = Infinity;
    return due.size === 0
      ? []
      : Array.from(
          this.#work.values().filter(({ hold }) => due.has(hold)),
          ({ path }) => path,
        );
  }

  heldAs(code: ErrorCode): Work[] {
    return Array.from(this.#work.values().filter(({ hold }) => hold?.refusal.code === code));
  }

  #byHold(): [Hold, Work[]][] {
    return Array.from(
      Map.groupBy(
        this.#work.values().filter(({ hold }) => hold),
        ({ hold }) => hold!,
      ),
    );
  }

  get isUnsaved(): boolean {
    return this.#unsaved;
  }

  async save(): Promise<void> {
    const groups = this.#byHold();
    for (const [code, hold] of this.#holds)
      if (!groups.some(([used]) => used === hold)) this.#holds.delete(code);
    const holds = groups.map(([{ refusal }, work]) => ({
      code: refusal.code,
      error: refusal.message,
      work: work.map(({ path, kind, bytes, isNew, since, attempts }) => [
        path,
        kind,
        bytes,
        isNew,
        since,
        attempts,
      ]),
    }));
    await store(this.#file, { holds });
    this.#unsaved = false;
  }

  status(): QueueStatus {
    const all = Array.from(this.#work.values());
    const count = (matches: (work: Work) => unknown): number => all.filter(matches).length;
    const creates = all.filter(({ isNew }) => isNew);
    const held = this.#byHold().map(([hold, work]) => this.#describe(hold, work));
    return {
      pendingUploads: count(({ kind, uploaded }) => kind === 'file' && !uploaded),
      pendingBytes: sum(all.map(({ bytes }) => bytes)),
      pendingCreates: {
        count: creates.length,
        stuck: creates.filter(({ attempts }) => attempts >= stuckAfterAttempts).length,
        oldestAgeSeconds:
          creates.length === 0 ? 0 : Math.max(0, Math.floor((this.#clock.now() - earliest(creates)) / 1000)),
      },
      commitsPending: count(awaitsCommit),
      quotaHeldCommits: count(({ hold }) => isRefusal(hold?.refusal, 'quota_exceeded')),
      commitsRefused: count(
        ({ hold }) =>
          hold && isRefusedByHub(hold.refusal) && !isRefusal(hold.refusal, 'quota_exceeded', 'locked'),
      ),
      abandonedGroups: held.filter(({ stuck }) => stuck).length,
      held,
    };
  }

  #describe({ refusal, retryAt }: Hold, work: Work[]): HeldGroup {
    const attempts = work.reduce((most, each) => Math.max(most, each.attempts), 0);
    const waitMs = Math.max(0, retryAt - this.#clock.monotonic());
    return {
      code: refusal.code,
      error: refusal.message,
      count: work.length,
      bytes: sum(work.map(({ bytes }) => bytes)),
      paths: work.slice(0, mostPathsListed).map(({ path }) => path),
      since: isoTime(earliest(work)),
      attempts,
      nextAttemptAt: waitMs === Infinity ? null : isoTime(this.#clock.now() + waitMs),
      stuck: attempts >= stuckAfterAttempts || isRefusal(refusal, ...roomCodes, 'confirmation_required'),
    };
  }
}

const earliest = (work: Work[]): number =>
  work.reduce((first, { since }) => Math.min(first, since), Infinity);

function isRefusedByHub(refusal: Refusal): boolean {
  return refusal.status !== undefined && !refusal.transient && !isSignedOut(refusal);
}

function awaitsCommit({ kind, uploaded, hold }: Work): boolean {
  if (hold && (isRefusedByHub(hold.refusal) || hold.refusal.status === 429)) return true;
  return kind === 'file' ? uploaded !== undefined : !isRefusal(hold?.refusal, 'confirmation_required');
}
