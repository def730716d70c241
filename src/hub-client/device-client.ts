import type { Clock } from '../base/clock.ts';
import { deviceHeader, signedDeviceProof, tokenBindingOf } from '../protocol/device.ts';
import type { Identity } from '../protocol/identity.ts';
import { sign } from '../protocol/signed.ts';
import { HubClient } from './hub-client.ts';

/** A client that proves its device's key with every call, as a workstation must to get a grant. */
export async function deviceClient(options: {
  url: string;
  token: string;
  org?: string;
  device: Identity;
  label: string;
  clock?: Clock;
}): Promise<HubClient> {
  const { device, label, ...rest } = options;
  const proof = await sign(signedDeviceProof, { tokenBinding: tokenBindingOf(options.token), label }, device);
  return new HubClient({ ...rest, headers: { [deviceHeader]: proof } });
}
