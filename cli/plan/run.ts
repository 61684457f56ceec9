import { openConnections } from '../../hosts/connections.ts';
import { readSettings, type SettingValues } from '../../hosts/flags/setting-flags.ts';
import { withAdvice } from '../inspect/sources.ts';
import { print } from '../inspect/terminal.ts';
import { type Format, findControlCluster, type KubectlValues } from '../kubectl-flags.ts';
import { DryRun } from './dry-run.ts';
import type { Plan } from './plan.ts';
import { renderPlan } from './plan-text.ts';

export interface PlanValues extends KubectlValues, Omit<SettingValues, 'namespace'> {
  readonly targetKubeconfig?: string;
  readonly tokenDir?: string;
  readonly provider?: string[];
  readonly output: Format;
}

export async function planFor(values: Omit<PlanValues, 'output'>): Promise<Plan> {
  const { config, namespace } = await findControlCluster(values);
  // The workers' variables may say that they serve every namespace, which must not widen a plan for one.
  const namespaces = values.allNamespaces && !values.namespace ? undefined : [namespace];
  const settings = { ...readSettings({ ...values, allNamespaces: true, namespace: undefined }), namespaces };
  const connections = openConnections({ ...values, settings, kubeApiBurst: 0 }, { control: config });
  const providers = (values.provider ?? []).map((pair) => pair.replace(/=.*/s, '')).filter(Boolean);
  return new DryRun({ connections, settings, providers, clock: Date }).run().catch(withAdvice);
}

export async function runPlan(values: PlanValues): Promise<void> {
  const plan = await planFor(values);
  print(plan, values.output, renderPlan);
  if (plan.errors.length > 0) process.exitCode = 1;
}
