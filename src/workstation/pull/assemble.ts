import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { systemCode } from '../../base/errors.ts';
import { sum } from '../../base/lists.ts';
import { maxBlockBytes, type BlockId } from '../../protocol/block.ts';
import type { Entry } from '../../protocol/entries.ts';
import type { Want } from '../../protocol/frames.ts';
import { Refusal } from '../../protocol/refusal.ts';
import type { Span } from '../folder/layouts.ts';
import { readBlockAt } from '../folder/read-file.ts';
import { marksOf } from '../folder/stamp.ts';
import type { Downloader } from '../line/download.ts';
import { fetchSpans } from '../line/spans.ts';
import { pacer } from '../pace.ts';
import { problemOf, progressOf, type Watch } from '../report.ts';
import { findDonors } from './donors.ts';
import { packParcels, type StagedFile } from './parcels.ts';
import type { Arrival, Donor, Plan, Site } from './plan.ts';
import { Publisher } from './publish.ts';
import { LargeFile, partialFolder, smallFileWriter, stagingFolder } from './staging.ts';

interface Job {
  file: StagedFile;
  large?: LargeFile;
  blocksLeft: number;
  ended: boolean;
}

/** A block, and every place where it goes. Each is fetched once, however many of these files hold it. */
interface Need extends Want {
  places: { job: Job; span: Span }[];
}

/** What is known of the files on their way takes more memory than the folder's state, so there are at most this many. */
export const usualFilesAtOnce = 25_000;

/**
 * Writes a plan's files, from blocks that are already on this disk where it can, and takes them off the plan.
 * If it throws, what was whole is kept.
 */
export async function assemble(
  site: Site,
  plan: Plan,
  downloader: Downloader,
  watch: Watch & { filesAtOnce: number },
): Promise<void> {
  const advance = progressOf(sum(plan.files.map(({ entry }) => entry.content.size)), watch);
  while (plan.files.length + plan.folders.length > 0) {
    rmSync(stagingFolder(site.folder), { recursive: true, force: true });
    for (const path of [stagingFolder(site.folder), partialFolder(site.folder)])
      mkdirSync(path, { recursive: true });
    const assembly = new Assembly(site, plan.files.splice(0, watch.filesAtOnce), advance);
    try {
      await assembly.run(downloader, plan.donors);
    } finally {
      await assembly.publish(plan.files.length === 0 ? plan.folders.splice(0) : []);
    }
  }
}

class Assembly {
  readonly #site: Site;
  readonly #jobs: Job[];
  readonly #needs = new Map<BlockId, Need>();
  readonly #publisher: Publisher;
  readonly #advance: (bytes: number) => void;
  readonly #writeSmall: ReturnType<typeof smallFileWriter>;
  readonly #breathe: ReturnType<typeof pacer>;
  readonly #scratch = Buffer.allocUnsafe(maxBlockBytes);

  constructor(site: Site, files: readonly Arrival[], advance: (bytes: number) => void) {
    this.#site = site;
    this.#jobs = packParcels(site, files).map((file) => ({
      file,
      large: file.entry.content.depth > 0 ? new LargeFile(file.staged) : undefined,
      blocksLeft: 0,
      ended: false,
    }));
    this.#advance = advance;
    this.#writeSmall = smallFileWriter(site.folder.rules);
    this.#breathe = pacer(site.signal);
    this.#publisher = new Publisher(site);
  }

  async run(downloader: Downloader, planned: readonly Donor[]): Promise<void> {
    const jobs = this.#jobs;
    const layouts = await fetchSpans(
      downloader,
      jobs.map(({ file }) => file.entry.content),
    );
    const resumed: Job[] = [];
    for (const [index, job] of jobs.entries()) {
      const spans = layouts[index];
      if (spans instanceof Error) this.#fail(job, spans);
      else if (spans) await this.#start(job, spans);
      if (Array.isArray(spans) && job.blocksLeft === 0) resumed.push(job);
    }
    const wantsLargeFiles = jobs.some(({ large }) => large);
    for (const donor of [
      ...planned,
      ...findDonors(this.#site.folder, (id) => this.#needs.has(id), wantsLargeFiles),
    ]) {
      await this.#copyFrom(donor);
    }
    // Only now may these move, since other files could have needed their blocks.
    for (const job of resumed)
      await (job.large ? this.#finishLarge(job, job.large) : this.#finishSmall(job, Buffer.alloc(0)));

    await downloader.fetch(Array.from(this.#needs.values()), (need, bytes) => this.#deliver(need, bytes));
    const why = downloader.hubFailure
      ? 'no cache in reach has it, and the hub is away'
      : 'the hub lacks a block of it';
    for (const job of jobs) if (!job.ended) this.#fail(job, new Error(`could not be fetched: ${why}`));
  }

  async publish(folders: readonly Entry[]): Promise<void> {
    for (const job of this.#jobs) this.#end(job);
    await this.#publisher.finish(folders);
  }

  /** Notes the blocks that a file needs, less those that an earlier pull left in place. */
  async #start(job: Job, spans: readonly Span[]): Promise<void> {
    const { staged, entry } = job.file;
    this.#site.folder.layouts.remember(entry.content, spans);
    const begun = job.large && existsSync(staged);
    for (const span of spans) {
      if (begun) await this.#breathe();
      if (begun && readBlockAt(staged, span, this.#scratch)) {
        this.#site.outcome.bytesReused += span.size;
        this.#advance(span.size);
        continue;
      }
      const need = this.#needs.get(span.id);
      if (need) need.places.push({ job, span });
      else this.#needs.set(span.id, { id: span.id, maxBytes: span.size, places: [{ job, span }] });
      job.blocksLeft += 1;
    }
  }

  async #copyFrom({ location, spans }: Donor): Promise<void> {
    for (const span of spans) {
      const need = this.#needs.get(span.id);
      const bytes = need && readBlockAt(location, span, this.#scratch);
      if (!need || !bytes) continue;
      this.#needs.delete(span.id);
      this.#site.outcome.bytesReused += bytes.length;
      await this.#deliver(need, bytes);
      await this.#breathe();
    }
  }

  /** Gives a promise only if a large file takes the block: one for every small file would cost too much. */
  #deliver({ places }: Need, bytes: Buffer): Promise<void> | undefined {
    let inLargeFiles = false;
    for (const { job, span } of places) {
      if (span.size !== bytes.length)
        this.#fail(job, new Error('is listed with a size that is not that of its blocks'));
      else if (job.large) inLargeFiles = true;
      else this.#finishSmall(job, bytes);
    }
    return inLargeFiles ? this.#writeLarge(places, bytes) : undefined;
  }

  async #writeLarge(places: Need['places'], bytes: Buffer): Promise<void> {
    for (const { job, span } of places) {
      if (!job.large || job.ended) continue;
      await job.large.write(bytes, span.offset).catch((error: unknown) => this.#fail(job, error));
      this.#advance(bytes.length);
      job.blocksLeft -= 1;
      if (job.blocksLeft === 0 && !job.ended) await this.#finishLarge(job, job.large);
    }
  }

  #finishSmall(job: Job, bytes: Buffer): void {
    if (job.ended) return;
    try {
      job.file.stats = marksOf(this.#writeSmall(job.file.staged, bytes, job.file));
      this.#end(job);
    } catch (error) {
      this.#fail(job, error);
    }
    this.#advance(bytes.length);
  }

  async #finishLarge(job: Job, large: LargeFile): Promise<void> {
    try {
      job.file.stats = await large.finish(job.file.entry.content.size, job.file, this.#site.folder.rules);
      this.#end(job);
    } catch (error) {
      this.#fail(job, error);
    }
  }

  #fail(job: Job, error: unknown): void {
    if (['ENOSPC', 'EDQUOT'].includes(systemCode(error) ?? '')) {
      const message = `The disk of ${this.#site.folder.root} is full. Free some space and pull again: it goes on from here.`;
      throw new Refusal('folder_unusable', message, { cause: error });
    }
    if (!job.ended) this.#site.outcome.failed.push(problemOf(job.file.entry.path, error));
    this.#end(job);
  }

  #end(job: Job): void {
    if (job.ended) return;
    job.ended = true;
    const { parcel } = job.file;
    parcel.unfinished -= 1;
    if (parcel.unfinished === 0) this.#publisher.add(parcel);
  }
}
