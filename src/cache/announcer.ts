import type { HubClient } from '../hub-client/hub-client.ts';
import {
  signedAnnounce,
  signedAnnounceReply,
  type Announce,
  type AnnounceReply,
} from '../protocol/announce.ts';
import { announce, getChallenge } from '../protocol/api/node.ts';
import type { Identity, PeerId } from '../protocol/identity.ts';
import { isRefusal, Refusal } from '../protocol/refusal.ts';
import { sign, verify } from '../protocol/signed.ts';

export type Report = Omit<Announce, 'challenge'>;

const longestSilenceMs = 10_000;

/** One announce: answers the hub's one-time challenge, and checks that the reply is the hub's and is fresh. */
export class Announcer {
  readonly #client: HubClient;
  readonly #identity: Identity;
  readonly #hubKey: PeerId;
  /** From the last reply. It is spent by being sent, whatever comes back. */
  #challenge: string | undefined;

  /** `client` carries the node's credential. */
  constructor(client: HubClient, identity: Identity, hubKey: PeerId) {
    this.#client = client;
    this.#identity = identity;
    this.#hubKey = hubKey;
  }

  async announce(report: Report, signal: AbortSignal): Promise<AnnounceReply> {
    const kept = this.#challenge;
    this.#challenge = undefined;
    try {
      if (kept !== undefined) return await this.#answer(kept, report, signal);
    } catch (error) {
      // The challenge may merely be stale, as after a restore of the hub. Only a fresh one tells.
      if (!isRefusal(error, 'announce_unverified')) throw error;
    }
    const options = { signal, attempts: 1, idleMs: longestSilenceMs };
    return this.#answer((await this.#client.call(getChallenge, options)).challenge, report, signal);
  }

  async #answer(challenge: string, report: Report, signal: AbortSignal): Promise<AnnounceReply> {
    const body = { announce: await sign(signedAnnounce, { ...report, challenge }, this.#identity) };
    const answer = await this.#client.call(announce, { body, signal, idleMs: longestSilenceMs });
    const reply = await verify(signedAnnounceReply, answer.reply, this.#hubKey).catch(() => undefined);
    if (reply?.answered !== challenge || reply.node !== this.#identity.peerId) {
      throw new Refusal(
        'signature_invalid',
        `The reply from ${new URL(this.#client.url).origin} is not a fresh one from the hub that enrolled this cache. Check SERVICE_HUB_URL and SERVICE_HUB_KEY.`,
      );
    }
    this.#challenge = reply.nextChallenge;
    return reply;
  }
}
