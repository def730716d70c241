import { join } from 'node:path';
import { runProcess } from './processes.ts';

/** Writes a self-signed certificate for an IP address, and its key, into `folder`. */
export async function makeCertificate(folder: string, address: string) {
  const files = { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -addext subjectAltName=IP:${address}`;
  await runProcess(['openssl', ...request.split(' '), '-keyout', files.key, '-out', files.cert]);
  return files;
}
