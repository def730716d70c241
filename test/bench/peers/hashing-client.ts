// Reads the files 0, 1, 2… under a URL over kept-alive connections, checks each one's SHA-256, and drops it.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';

const [url, digestsFile, connections, certificate] = process.argv.slice(2) as [
  string,
  string,
  string,
  string,
];
const digests: string[] = JSON.parse(readFileSync(digestsFile, 'utf8'));
const agent = new https.Agent({ keepAlive: true, ca: readFileSync(certificate) });

let next = 0;
async function readOnOneConnection() {
  for (let index = next++; index < digests.length; index = next++) {
    const [response] = await once(https.get(`${url}/${index}`, { agent }), 'response');
    const digest = createHash('sha256');
    await once(
      response.on('data', (chunk) => digest.update(chunk)),
      'end',
    );
    if (digest.digest('hex') !== digests[index]) throw new Error(`File ${index} is wrong.`);
  }
}

const began = performance.now();
await Promise.all(Array.from({ length: Number(connections) }, readOnOneConnection));
console.log(JSON.stringify({ blocks: digests.length, seconds: (performance.now() - began) / 1000 }));
agent.destroy();
