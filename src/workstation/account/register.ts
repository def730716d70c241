import { z } from 'zod';
import { bindingSchema, type Binding } from '../folder/folder.ts';
import { volumeOf } from '../folder/volume.ts';
import { readStored, store } from '../stored.ts';
import { readShelf, recordPath } from './home.ts';

const registeredSchema = bindingSchema.extend({ root: z.string(), volume: z.string().optional() });
export type RegisteredFolder = z.infer<typeof registeredSchema> & { file: string };

/** Notes where one of this user's folders is, so that a purge can find it. */
export async function registerFolder(home: string, root: string, binding: Binding): Promise<void> {
  const file = recordPath(home, 'folders', root);
  const known = await readStored(file, registeredSchema);
  const volume = volumeOf(root);
  const isSame = known?.projectId === binding.projectId && known.projectName === binding.projectName;
  if (!isSame || known.volume !== volume) await store(file, { ...binding, root, volume });
}

/** Where the user's folders were when each was last used. One may have been moved or removed since. */
export function registeredFolders(home: string): Promise<RegisteredFolder[]> {
  return readShelf(home, 'folders', registeredSchema);
}
