import { Refusal } from '../../protocol/refusal.ts';

export interface Seed {
  id: string;
  name: string;
  hubUrl: string;
  hubKey: string;
  credential: string;
  size?: string;
}

/** A size as SERVICE_CACHE_SIZE takes it, with no space. */
export function checkedSize(size: string | undefined): string | undefined {
  const compact = size?.replaceAll(/\s/g, '');
  if (!compact) return undefined;
  if (/^\d+(\.\d+)?([kmgt]i?b|%)$/i.test(compact)) return compact;
  throw new Refusal('invalid_request', `"${size}" is not a size. Write one such as 500GB, 64GiB or 80%.`);
}

/**
 * The text of `seed.env`, in the subset that dotenv, Docker, compose and systemd read alike: no quotes, and no
 * `#`, `$`, backslash or backtick in a value. The name appears only in a comment, cut down to plain characters.
 */
export function seedEnvText({ id, name, hubUrl, hubKey, credential, size }: Seed): string {
  const url = new URL(hubUrl);
  const plainUrl = url.href
    .replace(/\/$/, '')
    .replace(/[#$\\`'"]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
  return [
    `# office-cache: ${name.replace(/[^\p{L}\p{M}\p{N} ._-]/gu, '_')} (${id})`,
    '# This file is a secret, and works on one machine only. For another, enroll or re-enroll.',
    `SERVICE_HUB_URL=${plainUrl}`,
    `SERVICE_HUB_KEY=${hubKey}`,
    `SERVICE_NODE_CREDENTIAL=${credential}`,
    ...(size === undefined ? [] : [`SERVICE_CACHE_SIZE=${size}`]),
    ...(url.protocol === 'http:' && !isLoopback
      ? [
          '# The hub has no TLS, so the cache refuses it. On a network that you trust, uncomment this:',
          '#SERVICE_ALLOW_HTTP=true',
        ]
      : []),
    '',
  ].join('\n');
}
