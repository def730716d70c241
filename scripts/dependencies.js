import { lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root, runNpm } from './processes.js';

/** @typedef {{ version: string, optional?: boolean, os?: string[], cpu?: string[], libc?: string[] }} LockedPackage */

/**
 * Installs the lock file's packages, unless they are all there. Under an old Node, `npm install` succeeds but
 * leaves out native packages that ask for a newer one, so the presence of node_modules proves nothing.
 * @param {string} node
 */
export async function ensureDependencies(node) {
  // A link points at packages that someone else manages, and `npm ci` would empty them.
  if (lstatSync(join(root, 'node_modules'), { throwIfNoEntry: false })?.isSymbolicLink()) return;

  /** @type {Record<string, LockedPackage>} */
  const locked = JSON.parse(readFileSync(join(root, 'package-lock.json'), 'utf8')).packages;
  const needed = Object.entries(locked).filter(([folder, entry]) => folder !== '' && isNeededHere(entry));
  if (needed.every(([folder, { version }]) => installedVersion(folder) === version)) return;

  console.error('Installing the packages in package-lock.json.');
  await runNpm(node, root, ['ci', '--ignore-scripts', '--include=dev', '--include=optional']);
}

/** @param {LockedPackage} entry */
function isNeededHere({ optional, os, cpu, libc }) {
  if (!optional) return true;
  if (!os?.includes(process.platform) || cpu?.includes(process.arch) === false) return false;
  return libc?.includes(thisLibc()) ?? true;
}

function thisLibc() {
  return readFileSync('/proc/self/maps', 'utf8').includes('ld-musl') ? 'musl' : 'glibc';
}

/** @param {string} folder */
function installedVersion(folder) {
  try {
    return JSON.parse(readFileSync(join(root, folder, 'package.json'), 'utf8')).version;
  } catch {
    return undefined;
  }
}
