import { createPrivateKey, createPublicKey, hash, randomBytes, type KeyObject } from 'node:crypto';
import { base58btc } from 'multiformats/bases/base58';

/** A libp2p peer id (`12D3KooW…`). It contains its Ed25519 public key, so it is enough to check a signature. */
export type PeerId = string;

export const peerIdPattern = /^12D3KooW[1-9A-HJ-NP-Za-km-z]{44}$/;

/** The key of a hub, a cache or a workstation. */
export interface Identity {
  peerId: PeerId;
  privateKey: KeyObject;
  /** The 32 secret bytes that the rest derives from. This is what gets stored. */
  seed: Buffer;
}

const keyBytes = 32;
const pkcs8Prefix = Buffer.from('302e020100300506032b657004220420', 'hex');
/** An identity multihash that wraps libp2p's encoding of an Ed25519 public key. */
const peerIdPrefix = Buffer.from('002408011220', 'hex');

export function identityFromSeed(seed: Buffer): Identity {
  if (seed.length !== keyBytes) throw new Error(`An identity is ${keyBytes} bytes, not ${seed.length}.`);
  const privateKey = createPrivateKey({
    key: Buffer.concat([pkcs8Prefix, seed]),
    format: 'der',
    type: 'pkcs8',
  });
  return { peerId: peerIdOf(createPublicKey(privateKey)), privateKey, seed };
}

export function createIdentity(): Identity {
  return identityFromSeed(randomBytes(keyBytes));
}

export function peerIdOf(publicKey: KeyObject): PeerId {
  if (publicKey.asymmetricKeyType !== 'ed25519') throw new Error('Only an Ed25519 key has a peer id here.');
  const raw = Buffer.from(publicKey.export({ format: 'jwk' }).x ?? '', 'base64url');
  return base58btc.baseEncode(Buffer.concat([peerIdPrefix, raw]));
}

export function publicKeyOf(peerId: PeerId): KeyObject {
  const bytes = Buffer.from(peerIdPattern.test(peerId) ? base58btc.baseDecode(peerId) : []);
  if (!bytes.subarray(0, -keyBytes).equals(peerIdPrefix)) throw new Error('Not an Ed25519 peer id.');
  const x = bytes.subarray(-keyBytes).toString('base64url');
  return createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x }, format: 'jwk' });
}

/** A short form of a key for people to compare: `3F2A-91C0-77DE-0B14-A5E8`. */
export function fingerprintOf(peerId: PeerId): string {
  return hash('sha256', peerId, 'hex')
    .slice(0, 20)
    .toUpperCase()
    .replace(/(.{4})(?!$)/g, '$1-');
}
