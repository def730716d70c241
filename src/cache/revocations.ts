import { z } from 'zod';
import { dayMs } from '../base/clock.ts';
import { revocationSchema, type Revocation } from '../protocol/grant.ts';
import type { PeerId } from '../protocol/identity.ts';
import type { Orders } from '../protocol/orders.ts';
import type { DataFolder } from '../store/index.ts';
import { Saved } from './saved.ts';

const knownSchema = z.object({
  hubKey: z.string(),
  orgId: z.string(),
  epoch: z.string(),
  through: z.number(),
  /** Whether `list` has ever been all that the hub had. */
  complete: z.boolean(),
  list: z.array(revocationSchema),
});
type Known = z.infer<typeof knownSchema>;

/** A revocation outlives its grants by this much, in case the hub's clock is put back. */
const keepLongerMs = dayMs;

const sameEffect = ({ at, userId, credentialId, device, projectId, writesOnly }: Revocation): string =>
  JSON.stringify([at, userId, credentialId, device, projectId, writesOnly]);

/** The revocations that the cache has been told of. They bite as soon as they are applied, before they are saved. */
export class Revocations {
  readonly #saved: Saved<Known>;
  readonly #hubKey: PeerId;
  #known: Known | undefined;
  #durable: Known | undefined;

  constructor(folder: DataFolder, hubKey: PeerId) {
    this.#saved = new Saved(folder, 'revocations', knownSchema);
    this.#hubKey = hubKey;
    const saved = this.#saved.read();
    this.#known = this.#durable = saved?.hubKey === hubKey ? saved : undefined;
  }

  /** What grants are judged by: a new object after each change. While undefined, nobody may be served. */
  get current(): { orgId: string; list: readonly Revocation[] } | undefined {
    return this.#known?.complete ? this.#known : undefined;
  }

  /** How far they are durable. */
  applied(orgId: string): { epoch: string | null; revocationsApplied: number } {
    const durable = this.#durable?.orgId === orgId ? this.#durable : undefined;
    return { epoch: durable?.epoch ?? null, revocationsApplied: durable?.through ?? 0 };
  }

  /** A restored hub numbers afresh and may have forgotten some, so a new epoch adds to the list like any other. */
  apply(orders: Orders, orgId: string): void {
    const before = this.#known?.orgId === orgId ? this.#known : undefined;
    const complete = orders.revocationsComplete || before?.complete === true;
    const unchanged =
      before?.epoch === orders.epoch &&
      before.through === orders.revocationsThrough &&
      before.complete === complete;
    if (unchanged) return;
    const all = [...(before?.list ?? []), ...orders.revocations];
    const biting = all.filter(({ until }) => until + keepLongerMs > orders.time);
    this.#known = {
      hubKey: this.#hubKey,
      orgId,
      epoch: orders.epoch,
      through: orders.revocationsThrough,
      complete,
      list: [...new Map(biting.map((revocation) => [sameEffect(revocation), revocation])).values()],
    };
  }

  /** Serves nobody from now until the hub gives orders again. */
  suspend(): void {
    this.#known &&= { ...this.#known, complete: false };
  }

  async save(): Promise<void> {
    const known = this.#known;
    if (!known || known === this.#durable) return;
    await this.#saved.write(known);
    this.#durable = known;
  }
}
