import { createPublicKey, sign } from 'node:crypto';
import type { Identity } from '../../protocol/identity.ts';

// A peer takes nothing from a certificate but its key, so all the other fields are constants. They are spelt
// out here because loading a certificate library takes longer than most pulls.

const derTags = { integer: 0x02, bits: 0x03, oid: 0x06, text: 0x0c, utcTime: 0x17, time: 0x18, set: 0x31 };

/** Good for contents of up to 255 bytes, which these are. */
function der(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const length = content.length < 0x80 ? [content.length] : [0x81, content.length];
  return Buffer.concat([Buffer.from([tag, ...length]), content]);
}

const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
const ed25519 = sequence(der(derTags.oid, Buffer.from('2b6570', 'hex')));
const commonName = der(derTags.oid, Buffer.from('550403', 'hex'));
const name = sequence(der(derTags.set, sequence(commonName, der(derTags.text, Buffer.from('office-cache')))));
const always = sequence(
  der(derTags.utcTime, Buffer.from('700101000000Z')),
  der(derTags.time, Buffer.from('99991231235959Z')),
);

/** The identity's key and a self-signed X.509 certificate of it, both in PEM. */
export function credentialsOf({ privateKey }: Identity): { key: string; cert: string } {
  const publicKey = createPublicKey(privateKey).export({ format: 'der', type: 'spki' });
  const body = sequence(der(derTags.integer, Buffer.of(1)), ed25519, name, always, name, publicKey);
  const signature = der(derTags.bits, Buffer.of(0), sign(null, body, privateKey));
  const lines = sequence(body, ed25519, signature)
    .toString('base64')
    .replace(/.{1,64}/g, '$&\n');
  return {
    key: privateKey.export({ format: 'pem', type: 'pkcs8' }).toString(),
    cert: `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`,
  };
}
