import { generateKeyPairFromSeed } from '@libp2p/crypto/keys';
import { peerIdFromPrivateKey } from '@libp2p/peer-id';
import * as fc from 'fast-check';
import { CompactSign, compactVerify } from 'jose';
import { expect, test } from 'vitest';
import { grantFault, signedGrant, type Grant } from '../../src/protocol/grant.ts';
import { createIdentity, publicKeyOf } from '../../src/protocol/identity.ts';
import { sign, signedKind, verify } from '../../src/protocol/signed.ts';

const hub = createIdentity();
const device = createIdentity().peerId;
const grant: Grant = {
  epoch: 'e1',
  orgId: 'o1',
  projectId: 'p1',
  userId: 'u1',
  credentialId: 'c1',
  device,
  access: 'write',
  issuedAt: 100,
  expiresAt: 200,
};
const invalid = { code: 'signature_invalid' };

test('an identity has the peer id that libp2p gives its key', async () => {
  expect(hub.peerId).toBe(
    peerIdFromPrivateKey(await generateKeyPairFromSeed('Ed25519', hub.seed)).toString(),
  );
});

test('a grant opens only under the key that signed it, and only as a grant', async () => {
  expect(await verify(signedGrant, await sign(signedGrant, grant, hub), hub.peerId)).toEqual(grant);

  const stranger = createIdentity();
  for (const forged of [
    await sign(signedGrant, grant, stranger),
    await sign(signedGrant, grant, { ...stranger, peerId: hub.peerId }),
    await sign(signedKind('other.v1', signedGrant.schema), grant, hub),
  ]) {
    await expect(verify(signedGrant, forged, hub.peerId)).rejects.toMatchObject(invalid);
  }
});

test('a signed object is the JWS that a JOSE library makes and opens', async () => {
  const header = { alg: 'EdDSA', typ: signedGrant.type, kid: hub.peerId };
  const byJose = (fields = {}) =>
    new CompactSign(Buffer.from(JSON.stringify(grant)))
      .setProtectedHeader({ ...header, ...fields })
      .sign(hub.privateKey);
  const ours = await sign(signedGrant, grant, hub);
  expect(ours).toBe(await byJose());
  expect((await compactVerify(ours, publicKeyOf(hub.peerId))).protectedHeader).toEqual(header);

  const unsigned = ours.slice(0, ours.lastIndexOf('.') + 1);
  const odd = [
    await byJose({ alg: 'Ed25519' }),
    await byJose({ b64: true, crit: ['b64'] }),
    unsigned,
    `${ours}.`,
    `${ours}=`,
  ];
  for (const text of odd) await expect(verify(signedGrant, text, hub.peerId)).rejects.toMatchObject(invalid);
});

test('no edit of a signed grant yields a different grant', async () => {
  const signed = await sign(signedGrant, grant, hub);
  await fc.assert(
    fc.asyncProperty(
      fc.nat(signed.length),
      fc.nat(8),
      fc.string({ unit: 'binary' }),
      async (at, cut, text) => {
        await verify(signedGrant, signed.slice(0, at) + text + signed.slice(at + cut), hub.peerId).then(
          (opened) => expect(opened).toEqual(grant),
          (error) => expect(error).toMatchObject(invalid),
        );
      },
    ),
    { seed: 3, numRuns: 500 },
  );
});

const revoking = (fields) => ({ revocations: [{ number: 1, at: 100, until: 200, ...fields }] });

test.each([
  ['its own use', {}, undefined],
  ['another organization', { orgId: 'o2' }, 'other_org'],
  ['another device', { device: hub.peerId }, 'other_device'],
  ['its last moment', { now: 199 }, undefined],
  ['its expiry', { now: 200 }, 'expired'],
  ['a revoked user', revoking({ userId: 'u1' }), 'revoked'],
  ['a revoked credential', revoking({ credentialId: 'c1' }), 'revoked'],
  ['a revoked device', revoking({ device }), 'revoked'],
  ['lost access to another project', revoking({ userId: 'u1', projectId: 'p2' }), undefined],
  ['a revocation from before its issue', revoking({ userId: 'u1', at: 99 }), undefined],
  ['a read in quarantine', revoking({ userId: 'u1', writesOnly: true }), undefined],
  ['a write in quarantine', { ...revoking({ userId: 'u1', writesOnly: true }), access: 'write' }, 'revoked'],
] as const)('a grant against %s', (_name, use, fault) => {
  expect(grantFault(grant, { orgId: 'o1', device, access: 'read', now: 150, revocations: [], ...use })).toBe(
    fault,
  );
});

test('a read grant does not write', () => {
  const use = { orgId: 'o1', device, access: 'write', now: 150, revocations: [] } as const;
  expect(grantFault({ ...grant, access: 'read' }, use)).toBe('read_only');
});

test('whatever its header and payload hold, a grant that the hub did not sign is refused', async () => {
  const signature = (await sign(signedGrant, grant, hub)).split('.')[2]!;
  const or = (...likely: unknown[]) => fc.oneof(fc.constantFrom(...likely), fc.jsonValue());
  const header = fc.record(
    {
      alg: or('EdDSA', 'none', 'HS256'),
      typ: or('grant.v1'),
      kid: or(hub.peerId, device),
      crit: or(['b64']),
      b64: or(false),
    },
    { requiredKeys: ['alg', 'kid'] },
  );
  const encode = (value: unknown) => Buffer.from(JSON.stringify(value)).toString('base64url');
  await fc.assert(
    fc.asyncProperty(
      header,
      or({ ...grant, projectId: 'p2' }),
      fc.constantFrom('', signature),
      async (head, body, tail) => {
        await expect(
          verify(signedGrant, `${encode(head)}.${encode(body)}.${tail}`, hub.peerId),
        ).rejects.toMatchObject(invalid);
      },
    ),
    { seed: 4, numRuns: 300 },
  );
});
