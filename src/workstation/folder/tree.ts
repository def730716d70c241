import { lstatSync, readdirSync, type Dirent, type Stats } from 'node:fs';
import { sep } from 'node:path';
import { collisionKey, namesCanCollide, type FileSystemRules } from './name-rules.ts';
import { childOf, nameOf, parentOf } from './paths.ts';

/** Something on the disk. `location` is spelled as the disk has it, which may not be NFC. */
export interface LocalItem {
  path: string;
  location: string;
  kind: 'file' | 'folder' | 'link' | 'special';
}

export interface FolderListing {
  /** By NFC name. */
  items: Map<string, LocalItem>;
  /** Items whose name differs only in Unicode form from one in `items`. */
  shadowed: LocalItem[];
}

function kindOf(entry: Dirent | Stats): LocalItem['kind'] {
  if (entry.isFile()) return 'file';
  if (entry.isDirectory()) return 'folder';
  return entry.isSymbolicLink() ? 'link' : 'special';
}

export function lstatIfAllowed(location: string): Stats | undefined {
  try {
    return lstatSync(location, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export function listFolder({ path, location }: LocalItem): FolderListing {
  const listing: FolderListing = { items: new Map(), shadowed: [] };
  for (const entry of readdirSync(location, { withFileTypes: true })) {
    const name = entry.name.normalize('NFC');
    const at = location + sep + entry.name;
    // Windows lists every reparse point as a link, OneDrive's files and deduplicated ones too.
    const exact = entry.isSymbolicLink() && process.platform === 'win32' && lstatIfAllowed(at);
    const item = { path: childOf(path, name), location: at, kind: kindOf(exact || entry) };
    const twin = listing.items.get(name);
    const wins = !twin || entry.name === name;
    if (wins) listing.items.set(name, item);
    if (twin) listing.shadowed.push(wins ? twin : item);
  }
  return listing;
}

/** A view of the disk by project path. It never follows a link, and lists each folder once, when first asked. */
export class LocalTree {
  readonly #root: string;
  readonly #rules: FileSystemRules;
  readonly #listings = new Map<string, Map<string, LocalItem> | undefined>();
  readonly #spellings = new Map<string, Map<string, string>>();

  constructor(root: string, rules: FileSystemRules) {
    this.#root = root;
    this.#rules = rules;
  }

  /** Throws if a folder on the way cannot be read. */
  find(path: string): LocalItem | undefined {
    if (path === '') return { path, location: this.#root, kind: 'folder' };
    return this.#itemsIn(parentOf(path))?.get(nameOf(path));
  }

  /** Whether nothing is at a path. Behind a folder that cannot be read, that is not known, and so false. */
  lacks(path: string): boolean {
    try {
      return !this.find(path);
    } catch {
      return false;
    }
  }

  /** The item at a path, or else the nearest one above it. */
  nearest(path: string): LocalItem {
    return this.find(path) ?? this.nearest(parentOf(path));
  }

  /** Where a path is, or would be once it is made. */
  locationOf(path: string): string {
    return this.find(path)?.location ?? this.locationOf(parentOf(path)) + sep + nameOf(path);
  }

  /** Notes that the caller has removed an item, or moved it away. */
  forget(path: string): void {
    this.#itemsIn(parentOf(path))?.delete(nameOf(path));
  }

  /** Reserves a path's names. Gives the path that already has one of them in another spelling, if any does. */
  claim(path: string): string | undefined {
    if (path === '' || !namesCanCollide(this.#rules)) return undefined;
    const [folder, name] = [parentOf(path), nameOf(path)];
    let spellings = this.#spellings.get(folder);
    if (!spellings) {
      const rival = this.claim(folder);
      if (rival) return rival;
      const names = Array.from(this.#itemsIn(folder)?.keys() ?? []);
      spellings = new Map(names.map((present) => [collisionKey(present, this.#rules), present]));
      this.#spellings.set(folder, spellings);
    }
    const key = collisionKey(name, this.#rules);
    const spelling = spellings.get(key) ?? name;
    spellings.set(key, spelling);
    return spelling === name ? undefined : childOf(folder, spelling);
  }

  #itemsIn(path: string): Map<string, LocalItem> | undefined {
    if (!this.#listings.has(path)) {
      const folder = this.find(path);
      this.#listings.set(path, folder?.kind === 'folder' ? listFolder(folder).items : undefined);
    }
    return this.#listings.get(path);
  }
}
