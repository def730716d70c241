// Connects to the cache, then verifies and drops every block of a project. Usage: one.ts PROJECT [narrow]
import { openProject } from './project.ts';

const [project, narrow] = process.argv.slice(2);
if (narrow) (await import('../../../dist/lan/lanes/quic-native.js')).quicReads.wide = false;
const { wants, connect } = await openProject(project!);

const began = performance.now();
const office = await connect();
const left = await office.fetch(wants, () => {});
const seconds = (performance.now() - began) / 1000;
if (left.length > 0)
  throw new Error(`The cache did not serve ${left.length} blocks: ${office.bypass?.detail}`);
console.log(JSON.stringify({ blocks: wants.length, seconds }));
office.close();
