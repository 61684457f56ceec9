import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import colors from 'picocolors';
import { connect } from '../kube/client/client.ts';
import { loadKubeconfig } from '../kube/client/kubeconfig.ts';
import { minute } from '../kube/kinds/duration.ts';
import { MachineDeployments, Machines } from '../kube/kinds/resources.ts';
import type { SandboxInfo, SandboxOptions } from './boot.ts';
import { examplesDir } from './manifests.ts';
import { forShell } from './shell.ts';

const patience = 3 * minute;

/** Reports each change of phase until the example's machines all run. */
export async function followExample(
  kubeconfig: string,
  report: (message: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const kube = connect(loadKubeconfig(kubeconfig));
  const shown = new Map<string, string>();
  const scope = { namespace: 'default' };
  report('Applied examples/; waiting for its machines');
  try {
    for (const deadline = Date.now() + patience; Date.now() < deadline; await sleep(250, undefined, { signal })) {
      // The sandbox outlives an API server that somebody kills on purpose.
      const lists = await Promise.all([kube.list(MachineDeployments, scope), kube.list(Machines, scope)]).catch(
        () => undefined,
      );
      if (!lists) continue;
      const [deployments, machines] = lists;
      for (const { metadata, status } of machines) {
        const phase = status?.currentStatus?.phase ?? 'being created';
        if (shown.get(metadata.name) === phase) continue;
        shown.set(metadata.name, phase);
        report(`  ${metadata.name}  ${phase === 'Running' ? colors.green(phase) : phase}`);
      }
      const wanted = deployments.reduce((sum, { spec }) => sum + (spec?.replicas ?? 0), 0);
      if (machines.filter(({ status }) => status?.currentStatus?.phase === 'Running').length >= wanted) return;
    }
    report('The machines are not all running yet. The logs may say why.');
  } finally {
    await kube.close();
  }
}

export function nextSteps(
  { kubeconfig, kubectl, url, token }: SandboxInfo,
  { dir, empty, full }: SandboxOptions,
): string {
  const command = `${forShell(kubectl)} --kubeconfig ${forShell(kubeconfig)}`;
  return [
    '',
    `${colors.bold('The sandbox is ready.')} In another terminal, try:`,
    '',
    `  ${command} get machinedeployments,machines,nodes`,
    ...(empty ? [] : [`  ${command} scale machinedeployment example --replicas 5`]),
    ...(full ? [`  ${command} apply -f ${forShell(join(examplesDir, 'workload'))}`] : []),
    `  . ${forShell(join(dir, 'env.sh'))} && millwright status`,
    '',
    `Fleet page: ${url}/?token=${token}`,
    `Logs:       ${dir}`,
    'Ctrl-C stops everything.',
  ].join('\n');
}
