import { pathFault, stateFolderName } from '../../protocol/entries.ts';

/** What the file system under a folder can hold. */
export interface FileSystemRules {
  platform: NodeJS.Platform;
  ignoresCase: boolean;
  keepsExecutableBit: boolean;
}

const maxNameLength = 255;
const windowsDevice = /^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)/i;
/** The 8.3 aliases that Windows may give the state folder. */
const stateFolderAlias = /^(office|of[0-9a-f]{4})~\d+$/i;
/** HFS+ leaves these out when it compares names. */
const invisibleOnMac = /[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g;

/** Why a path from the hub cannot be written on this file system, or `undefined` if it can. */
export function localPathFault(path: string, rules: FileSystemRules): string | undefined {
  let fault = pathFault(path);
  for (const name of path.split('/')) fault ??= nameFault(name, rules);
  return fault;
}

function nameFault(name: string, rules: FileSystemRules): string | undefined {
  const countsCharacters = rules.platform === 'win32' || rules.platform === 'darwin';
  if ((countsCharacters ? name.length : Buffer.byteLength(name)) > maxNameLength) {
    return 'has a name that is too long for this file system';
  }
  if (collisionKey(name, rules) === stateFolderName) return `passes through ${stateFolderName}`;
  if (rules.platform !== 'win32') return undefined;
  if (/[<>:"\\|?*]|[^ -\uffff]/.test(name)) return 'has a character that Windows does not allow in a name';
  if (/[. ]$/.test(name)) return 'has a name that ends in a dot or a space, which Windows does not allow';
  if (windowsDevice.test(name) || stateFolderAlias.test(name)) return 'has a name that Windows reserves';
  return undefined;
}

export function namesCanCollide(rules: FileSystemRules): boolean {
  return rules.ignoresCase || rules.platform === 'darwin';
}

/** Two NFC names with the same key are one name to this file system. */
export function collisionKey(name: string, rules: FileSystemRules): string {
  const visible = rules.platform === 'darwin' ? name.replace(invisibleOnMac, '') : name;
  return rules.ignoresCase ? visible.toUpperCase().toLowerCase() : visible;
}
