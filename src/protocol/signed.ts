import type { KeyObject } from 'node:crypto';
import { CompactSign } from 'jose/jws/compact/sign';
import { compactVerify } from 'jose/jws/compact/verify';
import type { z } from 'zod';
import { publicKeyOf, type Identity, type PeerId } from './identity.ts';
import { Refusal } from './refusal.ts';

/** One kind of signed object. `type` ends in a format version, and one kind never passes for another. */
export interface SignedKind<T> {
  type: string;
  schema: z.ZodType<T>;
}

/** A compact JWS (EdDSA) whose `typ` is its kind's type and whose `kid` is the signer's peer id. */
export type Signed = string;

export function signedKind<T>(type: string, schema: z.ZodType<T>): SignedKind<T> {
  return { type, schema };
}

export function sign<T>(kind: SignedKind<T>, value: T, signer: Identity): Promise<Signed> {
  return new CompactSign(Buffer.from(JSON.stringify(value)))
    .setProtectedHeader({ alg: 'EdDSA', typ: kind.type, kid: signer.peerId })
    .sign(signer.privateKey);
}

const maxRememberedKeys = 20_000;
const publicKeys = new Map<PeerId, KeyObject>();

function rememberedKeyOf(peerId: PeerId): KeyObject {
  let key = publicKeys.get(peerId);
  if (!key) {
    if (publicKeys.size >= maxRememberedKeys) publicKeys.clear();
    publicKeys.set(peerId, (key = publicKeyOf(peerId)));
  }
  return key;
}

/** Opens an object that anyone may have signed, and says who did. Refuses with `signature_invalid`. */
export async function verifyAnySigner<T>(
  kind: SignedKind<T>,
  signed: Signed,
): Promise<{ signer: PeerId; value: T }> {
  try {
    const { payload, protectedHeader } = await compactVerify(
      signed,
      ({ kid }) => rememberedKeyOf(String(kid)),
      {
        algorithms: ['EdDSA'],
      },
    );
    if (protectedHeader.typ !== kind.type) throw new Error('It is of another type.');
    const value = kind.schema.parse(JSON.parse(new TextDecoder().decode(payload)));
    return { signer: String(protectedHeader.kid), value };
  } catch (cause) {
    throw new Refusal('signature_invalid', `This is not a valid signed ${kind.type}.`, { cause });
  }
}

/** Opens an object that `signer` must have signed. Refuses with `signature_invalid`. */
export async function verify<T>(kind: SignedKind<T>, signed: Signed, signer: PeerId): Promise<T> {
  const opened = await verifyAnySigner(kind, signed);
  if (opened.signer !== signer) {
    throw new Refusal(
      'signature_invalid',
      `This ${kind.type} is signed by ${opened.signer}, not by ${signer}.`,
    );
  }
  return opened.value;
}
