import { chmodSync, existsSync, mkdirSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { messageOf } from '../../base/errors.ts';
import { stateFolderName, type Entry } from '../../protocol/entries.ts';
import { idSchema, peerIdSchema } from '../../protocol/fields.ts';
import { isRefusal, Refusal } from '../../protocol/refusal.ts';
import { readStored, store } from '../stored.ts';
import { readIgnores, type Ignores } from './ignore.ts';
import { Layouts } from './layouts.ts';
import { lockFolder } from './lock.ts';
import { Mounts } from './mounts.ts';
import type { FileSystemRules } from './name-rules.ts';
import { Origin } from './origin.ts';
import { FolderState, identityOf } from './state.ts';

export const bindingSchema = z.object({
  hubKey: peerIdSchema,
  orgId: idSchema,
  projectId: idSchema,
  projectName: z.string(),
});

/** The project that a folder belongs to. Its format version stands for the whole state folder. */
export type Binding = z.infer<typeof bindingSchema>;

/** A folder whose lock this process holds, until it is disposed of. */
export interface Folder extends Disposable {
  root: string;
  stateFolder: string;
  state: FolderState;
  layouts: Layouts;
  mounts: Mounts;
  origin: Origin;
  rules: FileSystemRules;
  /** Reads the ignore file as it is now. */
  readIgnores(): Promise<Ignores>;
}

const bindingPath = (root: string): string => join(root, stateFolderName, 'project.json');

export async function readBinding(root: string): Promise<Binding | undefined> {
  try {
    return await readStored(bindingPath(root), bindingSchema);
  } catch (error) {
    throw unusable(root, error);
  }
}

function unusable(root: string, error: unknown): Refusal {
  if (isRefusal(error)) return error;
  return new Refusal(
    'folder_unusable',
    `${root} cannot be used (${messageOf(error)}). Name a folder that you can write to.`,
  );
}

/** Locks a folder and loads its state. A folder that is missing is made, and one that is new is bound. It ignores `own`. */
export async function openFolder(path: string, binding: Binding, ...own: string[]): Promise<Folder> {
  try {
    mkdirSync(join(path, stateFolderName), { recursive: true });
    const root = realpathSync(path);
    const stateFolder = join(root, stateFolderName);
    using held = new DisposableStack();
    held.use(lockFolder(root, join(stateFolder, 'lock')));
    await bind(root, binding);
    const rules = probeRules(root, stateFolder);
    const state = await FolderState.load(join(stateFolder, 'state'));
    const layouts = new Layouts(join(stateFolder, 'layouts'));
    const mounts = await Mounts.load({ root, rules, state });
    const origin = await Origin.load(stateFolder);
    const lock = held.move();
    return {
      root,
      stateFolder,
      state,
      layouts,
      mounts,
      origin,
      rules,
      readIgnores: () =>
        readIgnores(
          root,
          own.filter(existsSync).map((each) => realpathSync(each)),
          rules.ignoresCase,
        ),
      [Symbol.dispose]: () => lock.dispose(),
    };
  } catch (error) {
    throw unusable(path, error);
  }
}

async function bind(root: string, binding: Binding): Promise<void> {
  const bound = await readBinding(root);
  if (bound && bound.projectId !== binding.projectId) {
    throw new Refusal(
      'usage_error',
      `${root} belongs to the project "${bound.projectName}". Use another folder, or remove its ${stateFolderName} to bind it anew.`,
    );
  }
  if (!bound) {
    // State without a binding could be any project's.
    rmSync(join(root, stateFolderName, 'state'), { force: true });
    writeFileSync(join(root, stateFolderName, '.gitignore'), '*\n');
  }
  if (bound?.projectName !== binding.projectName) await store(bindingPath(root), binding);
}

/** Asks the file system itself, since a Mac's disk may mind case and a share under Linux may not. */
function probeRules(root: string, stateFolder: string): FileSystemRules {
  const probe = join(root, stateFolderName, 'probe');
  writeFileSync(probe, '');
  const keepsMode = (mode: number): boolean => {
    try {
      chmodSync(probe, mode);
      return (statSync(probe).mode & 0o100) === (mode & 0o100);
    } catch {
      return false;
    }
  };
  const rules = {
    platform: process.platform,
    ignoresCase: existsSync(join(stateFolder, 'PROBE')),
    keepsExecutableBit: keepsMode(0o700) && keepsMode(0o600),
  };
  rmSync(probe);
  return rules;
}

/** Drops the layouts of files that are gone. */
export function pruneLayouts({ state, layouts }: Folder): void {
  const isLarge = (entry: Entry): boolean => entry.kind === 'file' && entry.content.depth > 0;
  layouts.keepOnly(
    new Set([...state.synced().filter(isLarge), ...state.incoming().filter(isLarge)].map(identityOf)),
  );
}
