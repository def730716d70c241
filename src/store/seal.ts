import { createCipheriv, createDecipheriv, randomFillSync, type KeyObject } from 'node:crypto';

/** The AES-256 key of a project on this node, if it has one. */
export type KeyOf = (projectId: string) => KeyObject | undefined;

const nonceBytes = 12;
const tagBytes = 16;
export const sealBytes = nonceBytes + tagBytes;
const gcm = { authTagLength: tagBytes };

/** AES-256-GCM with a random nonce: nonce, tag, ciphertext. It opens only with the same `label`. */
export function seal(key: KeyObject, label: Buffer, plain: Buffer): Buffer {
  const sealed = Buffer.allocUnsafe(sealBytes + plain.length);
  const cipher = createCipheriv('aes-256-gcm', key, randomFillSync(sealed.subarray(0, nonceBytes)), gcm);
  sealed.set(cipher.setAAD(label).update(plain), sealBytes);
  cipher.final();
  sealed.set(cipher.getAuthTag(), nonceBytes);
  return sealed;
}

/** The plain bytes in a buffer of their own, or nothing if the tag does not match. */
export function unseal(key: KeyObject, label: Buffer, sealed: Buffer): Buffer | undefined {
  if (sealed.length < sealBytes) return undefined;
  const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, nonceBytes), gcm);
  decipher.setAAD(label).setAuthTag(sealed.subarray(nonceBytes, sealBytes));
  const plain = decipher.update(sealed.subarray(sealBytes));
  try {
    decipher.final();
    return plain;
  } catch {
    return undefined;
  }
}
