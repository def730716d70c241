import type { Plan } from '../../protocol/api/checkup.ts';
import { fail, notChecked, pass, warn, type Check, type Probe } from '../check.ts';

const warnFromPercent = 80;

const fixes: Record<string, string> = {
  'storage quota':
    "Purge deleted files with office-cache trash purge, or have the hub's operator run: office-cache hub org set storage-quota SIZE --data DIR",
  'project entry limit':
    "Purge deleted files with office-cache trash purge, or have the hub's operator raise --project-entry-limit.",
};

export function plan(read: Probe<Plan | undefined>, role: 'cache' | 'workstation'): Check {
  return {
    name: 'plan',
    async run(signal) {
      const found = await read(signal);
      if (!found) return notChecked('the hub did not give the plan');
      if (role === 'cache' && !found.seedNodes) {
        return fail(
          'Office caches are turned off for this organization (plan_restricted).',
          "The hub's operator runs: office-cache hub org set seed-nodes true --data DIR",
        );
      }
      const detail = found.limits.map(({ name, percent }) => `${percent}% of the ${name} is used.`).join(' ');
      const high = found.limits.find(({ percent }) => percent >= warnFromPercent);
      if (high) return warn(detail, fixes[high.name] ?? "Ask the hub's operator to raise it.");
      return pass(detail || 'No limit applies.');
    },
  };
}
