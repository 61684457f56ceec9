import { MachineDisruptionBudgets } from '../../kube/kinds/resources.ts';
import { merged } from './builders.ts';

/** One machine at a time, for every deployment, unless `spec` says otherwise. */
export function aDisruptionBudget(spec = {}, metadata = {}) {
  const { apiVersion, kind } = MachineDisruptionBudgets;
  const base = { metadata: { name: 'workers', namespace: 'default' }, spec: { selector: {}, maxDisrupted: 1 } };
  return merged({ apiVersion, kind, ...base }, { metadata, spec });
}
