import { hash } from 'node:crypto';
import { z } from 'zod';
import { textSchema } from './fields.ts';
import { signedKind } from './signed.ts';

/** The request header in which a workstation names itself. */
export const deviceHeader = 'x-office-cache-device';

/** Signed by the device's key and tied to one token, so that it is worthless beside any other. */
export const signedDeviceProof = signedKind(
  'device-proof.v1',
  z.object({ tokenBinding: z.string(), label: textSchema(200) }),
);

export function tokenBindingOf(token: string): string {
  return hash('sha256', `device-proof:${token}`, 'base64url');
}
