// The package's library: what the commands `login`, `logout`, `push` and `pull` do, as typed functions.

export { isRefusal, Refusal } from '../protocol/refusal.ts';
export { login, logout } from './account/login.ts';
export type { Approval, LoginOptions, LoginResult, LogoutResult } from './account/login.ts';
export { applyProxyAndCa } from './account/home.ts';
export type { Bypass } from '../lan/reader/office.ts';
export { pull, type PullOptions, type PullResult } from './pull/pull.ts';
export type { FolderPurge } from './purge/orders.ts';
export { push, type PushOptions, type PushResult } from './push/push.ts';
export type { PathProblem, Progress } from './report.ts';
