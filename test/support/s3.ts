import { randomUUID } from 'node:crypto';

/** An empty place in S3 for this test if `TEST_S3_URL` names a bucket, and otherwise undefined. */
export function scratchS3Url(bucket = process.env.TEST_S3_URL) {
  return bucket && `${bucket}/${randomUUID()}`;
}
