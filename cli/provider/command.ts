import { type Command, InvalidArgumentError } from 'commander';

function parsePort(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('Expected a port number.');
  return Number(text);
}

export function addProviderCommands(program: Command): void {
  const provider = program.command('provider').description('check, describe or stand in for a cloud provider');

  provider
    .command('virtual')
    .summary('run the virtual cloud')
    .description('Runs a provider on loopback whose VMs exist only in memory, and plays the kubelet for them.')
    .requiredOption('--kubeconfig <file>', 'a throwaway cluster in which to register Nodes and finish pod deletions')
    .option('--port <number>', 'where to listen; 0 picks a free port', parsePort, 7070)
    .action(async (options: { kubeconfig: string; port: number }) => {
      const { startVirtualCloud } = await import('../../providers/virtual/start.ts');
      const { loadKubeconfig } = await import('../../kube/client/kubeconfig.ts');
      const log = (await import('pino')).pino();
      const url = await startVirtualCloud(loadKubeconfig(options.kubeconfig), options.port, log);
      log.info({ url }, 'the virtual cloud is listening');
    });

  provider
    .command('openapi')
    .description('print the provider protocol as OpenAPI')
    .action(async () => {
      const { describeProtocol } = await import('../../providers/http/openapi.ts');
      console.log(JSON.stringify(describeProtocol(), undefined, 2));
    });
}
