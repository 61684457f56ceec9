import type { Command } from 'commander';
import { type LogValues, logFlags, tokenDirFlag } from '../../hosts/flags/host-flags.ts';
import { type ProviderValues, providerFlags, readProviderOptions } from '../../hosts/flags/provider-flags.ts';
import { portFlag } from '../../hosts/flags/values.ts';
import type { CheckOptions } from './check.ts';

export function addProviderCommands(program: Command): void {
  const provider = program.command('provider').description('check, describe or stand in for a cloud provider');

  const check = provider
    .command('check')
    .summary('run the driver contract against a provider and a class')
    .description(
      'Runs the driver contract against the provider of a class. It makes up to three real VMs, and deletes them.',
    )
    .argument('<file...>', 'YAML with a MachineClass and its Secrets')
    .option('--class <name>', 'the class to use, if the files have several')
    .option('-y, --yes', 'do not ask before making VMs')
    .action(async (paths: string[], values: CheckOptions & ProviderValues) => {
      const { checkProvider } = await import('./check.ts');
      if (!(await checkProvider(paths, values, readProviderOptions(values)))) process.exitCode = 1;
    });
  for (const option of [...providerFlags(), tokenDirFlag()]) check.addOption(option);

  const virtual = provider
    .command('virtual')
    .summary('run the virtual cloud')
    .description('Runs a provider on loopback whose VMs exist only in memory, and plays the kubelet for them.')
    .requiredOption('--kubeconfig <file>', 'a throwaway cluster in which to register Nodes and finish pod deletions')
    .option('--heartbeats', 'renew Node Leases and start pods, for a cluster with a controller manager')
    .addOption(portFlag('--port', 'where to listen').default(7070))
    .action(async (values: LogValues & { kubeconfig: string; port: number; heartbeats?: boolean }) => {
      const { startVirtualCloud } = await import('../../providers/virtual/start.ts');
      const { loadKubeconfig } = await import('../../kube/client/kubeconfig.ts');
      const { openLog } = await import('../../hosts/log.ts');
      const log = await openLog(values);
      const url = await startVirtualCloud(loadKubeconfig(values.kubeconfig), values.port, log, values.heartbeats);
      log.info({ url }, 'the virtual cloud is listening');
    });
  for (const option of logFlags()) virtual.addOption(option);

  provider
    .command('openapi')
    .description('print the provider protocol as OpenAPI')
    .action(async () => {
      const { describeProtocol } = await import('../../providers/http/openapi.ts');
      console.log(JSON.stringify(describeProtocol(), undefined, 2));
    });
}
