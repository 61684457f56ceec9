/** `millwright orphans` asks the clouds and the clusters itself, so what it shows is true now and needs no worker. */
import pMap from 'p-map';
import { sparedOf } from '../../functions/periodic/orphan-vms/collect.ts';
import type { ProviderValues } from '../../hosts/flags/provider-flags.ts';
import type { RedisValues } from '../../hosts/flags/redis-flags.ts';
import { printable } from '../../inspect/fleet/wording.ts';
import { type SparedVm, spareReasons } from '../../kube/rules/cluster-status.ts';
import { confirm } from '../confirm.ts';
import { RedisLink } from '../inspect/redis-link.ts';
import { print, type Terminal, table } from '../inspect/terminal.ts';
import type { Format, KubectlValues } from '../kubectl-flags.ts';
import { type Found, openSearch } from './search.ts';

export interface OrphansValues extends KubectlValues, ProviderValues, RedisValues {
  readonly allNamespaces?: boolean;
  readonly targetKubeconfig?: string;
  readonly takeOverDelay: number;
  readonly gardener: boolean;
  readonly output: Format;
  readonly delete?: boolean;
  readonly yes?: boolean;
}

interface Row extends SparedVm {
  readonly namespace: string;
  readonly nodes: readonly string[];
}

const deletionsAtOnce = 10;

export async function runOrphans(values: OrphansValues): Promise<void> {
  const link = new RedisLink(values);
  try {
    const search = await openSearch(values, await link.backend().catch(() => undefined));
    const { found, errors } = await search.find();
    print(found.flatMap(rowOf), values.output, render);
    if (values.delete && found.length > 0) {
      const question = `Delete ${found.length === 1 ? 'this VM' : `these ${found.length} VMs`} for good, without a drain?`;
      if (!values.yes && !(await confirm(question))) throw new Error('nothing was deleted; answer y, or pass --yes');
      const remove = async (each: Found): Promise<void> => {
        const { providerID } = each.orphan.vm;
        await search.remove(each).then(
          (result) => console.error(printable(`${providerID} ${result}`)),
          ({ message }: Error) => errors.push(`${providerID} is not deleted: ${message}`),
        );
      };
      await pMap(await search.stillSpared(found), remove, { concurrency: deletionsAtOnce });
    }
    for (const error of errors) console.error(`error: ${printable(error)}`);
    if (errors.length > 0) process.exitCode = 1;
  } finally {
    await link.close();
  }
}

function rowOf({ namespace, orphan }: Found): Row[] {
  const spared = sparedOf(orphan);
  return spared ? [{ namespace, ...spared, nodes: orphan.nodes.map(({ metadata }) => metadata.name) }] : [];
}

function render(rows: readonly Row[], terminal: Terminal): string[] {
  if (rows.length === 0) return ['No VM without a Machine is being spared.'];
  const cells = rows.map(({ namespace, className, machineName, providerID, reason }) => [
    ...[namespace, className, machineName, providerID],
    spareReasons[reason],
  ]);
  return table(['NAMESPACE', 'CLASS', 'NAME', 'VM', 'REASON'], cells, terminal);
}
