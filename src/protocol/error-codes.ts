/** Every code that the hub refuses with: its HTTP status and what it means. */
export const hubCodes = {
  bad_request: [400, 'The request could not be read.'],
  invalid_request: [400, 'A field of the request is missing or wrong.'],
  invalid_name: [400, 'The name or path is not allowed.'],
  invalid_url: [400, 'The webhook address is not a usable URL.'],
  blocked_target: [400, 'The webhook address is not public HTTPS.'],
  cid_mismatch: [400, 'The bytes of a block do not match its id.'],
  checksum_mismatch: [400, 'The bytes of an object do not match its hash.'],
  size_mismatch: [400, 'The content is not of the size given.'],
  manifest_unreadable: [400, 'A manifest is malformed, or of a newer format.'],
  manifest_too_large: [400, 'A manifest lists too many parts.'],
  not_a_file: [400, 'The path names a folder.'],
  unauthenticated: [401, 'The request carries no credential.'],
  credential_invalid: [401, 'The credential is unknown, revoked or expired.'],
  session_expired: [401, 'The session has expired.'],
  session_revoked: [401, 'The session was revoked.'],
  announce_unverified: [401, 'A cache failed node authentication and must be re-enrolled.'],
  forbidden: [403, 'This account may not do that.'],
  not_member: [403, 'The account is not a member of the organization.'],
  admin_role_required: [403, 'Only owners and admins may do that.'],
  api_key_org_mismatch: [403, 'The key belongs to another organization.'],
  api_key_project_mismatch: [403, 'The key belongs to another project.'],
  api_key_scope_forbidden: [403, "The key's scope does not cover the operation."],
  plan_restricted: [403, "The hub's operator has turned this feature off for the organization."],
  quota_exceeded: [403, 'The organization is over its storage quota.'],
  quarantined: [403, "The user's writes are held until an owner or admin releases the quarantine."],
  not_found: [404, 'There is no such route or thing.'],
  project_not_found: [404, 'There is no such project, or the caller cannot see it.'],
  entry_not_found: [404, 'There is no such file, folder or version.'],
  path_not_found: [404, 'The project has no such path.'],
  exists: [409, 'Something is already at that place.'],
  name_taken: [409, 'The name is in use.'],
  name_conflict: [409, 'A file and a folder would share a path.'],
  id_conflict: [409, 'The id was used before, for something else.'],
  invalid_state: [409, 'The request does not fit the present state.'],
  chunk_missing: [409, 'The commit names a block that the hub lacks.'],
  conflict_detected: [409, 'Someone else changed the entry first.'],
  head_changed: [409, 'The hub was restored from a backup since the caller last read it.'],
  project_archived: [409, 'The project is archived and takes no changes.'],
  too_late: [409, 'The job has begun to apply its changes.'],
  not_cancellable: [409, 'Jobs of this kind cannot be canceled.'],
  too_many_webhooks: [409, 'The organization has as many webhooks as it may.'],
  keys_cap: [409, 'There are as many keys or tokens as there may be.'],
  project_deleted: [410, 'The project was deleted.'],
  entry_deleted: [410, 'The entry was deleted.'],
  invite_unavailable: [410, 'The invitation was used, was withdrawn or has expired.'],
  body_too_large: [413, 'The request body is over its limit.'],
  batch_too_large: [413, 'The batch holds too much.'],
  too_many_cids: [413, 'The request names too many blocks.'],
  too_many_entries: [413, 'The request names too many entries.'],
  locked: [423, 'Someone else holds a lock on the path.'],
  rate_limited: [429, 'Too many requests. Wait for `Retry-After`.'],
  too_many_active_jobs: [429, 'Too many jobs are running.'],
  too_many_concurrent_reads: [429, 'Too many transfers are running.'],
  internal_error: [500, 'The hub failed. Its log has the cause.'],
  project_unreachable: [503, "The hub's database or block storage is away. Retry."],
  storage_exceeded: [503, "The hub's disk is full. Retry once it has room."],
  project_storage_full: [507, 'The project has reached its limit of files and versions.'],
} as const satisfies Record<string, readonly [status: number, meaning: string]>;

/** Codes that a command gives without asking the hub, with the exit code of each. */
export const localCodes = {
  usage_error: [2, 'The command line did not parse.'],
  confirmation_required: [2, 'A destructive command needs `--yes` when nobody is at the terminal.'],
  config_parse_error: [2, 'A setting or a configuration file is wrong.'],
  not_signed_in: [2, 'There is no usable session.'],
  not_a_member: [2, 'The session does not cover the organization or project of the folder.'],
  already_running: [2, 'Another process is using the folder.'],
  pack_and_go_disabled: [2, 'An administrator has turned off offline reservations.'],
  pending_create: [2, 'The file has not reached the hub yet.'],
  newer_format: [2, 'The stored data or the peer is from a newer release.'],
  folder_unusable: [2, 'The folder cannot be used: missing, not writable, or on a network file system.'],
  port_in_use: [2, 'Another program holds a port that a setting names.'],
  signature_invalid: [1, 'A signed object did not verify.'],
  volume_missing: [1, 'The data folder is missing or empty, so its volume is probably not mounted.'],
  hub_unreachable: [1, 'The hub did not answer, or something else answered in its place.'],
  engine_unreachable: [1, 'No running engine answered.'],
  pull_incomplete: [1, 'Some files could not be fetched or written. The others were.'],
  push_incomplete: [1, 'Some files could not be read or sent. The others were.'],
  failed: [1, 'Any other failure.'],
} as const satisfies Record<string, readonly [exitCode: number, meaning: string]>;

export type HubCode = keyof typeof hubCodes;
export type ErrorCode = HubCode | keyof typeof localCodes;

/** The codes as the published contracts list them. */
export function listErrorCodes(): {
  hub: { code: string; status: number; meaning: string }[];
  local: { code: string; exitCode: number; meaning: string }[];
} {
  return {
    hub: Object.entries(hubCodes).map(([code, [status, meaning]]) => ({ code, status, meaning })),
    local: Object.entries(localCodes).map(([code, [exitCode, meaning]]) => ({ code, exitCode, meaning })),
  };
}
