/** Reads what the verdicts on a class's VMs rest on. It changes nothing. */
import { KubeError } from '../../../kube/client/errors.ts';
import type { Node } from '../../../kube/kinds/core.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { MachineSets, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { keyFor, parseKey } from '../../../kube/rules/key.ts';
import { instanceOf } from '../../../kube/rules/machine-state.ts';
import { annotationOf, isDeleting } from '../../../kube/rules/metadata.ts';
import { isTargetSuspect } from '../../../kube/rules/node-outages.ts';
import type { ListedVm } from '../../../providers/driver.ts';
import { hasCode } from '../../../providers/errors.ts';
import type { Cloud } from '../../runtime/cloud/cloud.ts';
import { isReady } from '../../runtime/evidence.ts';
import { machinesAnywhere } from '../../runtime/machines-anywhere.ts';
import type { Pass } from '../../runtime/pass.ts';
import { accountsFor, type Circumstances, judge, runsOn, type Verdict } from './verdict.ts';

export interface Orphan {
  readonly vm: ListedVm;
  readonly cloud: Cloud;
  readonly nodes: readonly Node[];
  readonly verdict: Exclude<Verdict, 'keep'>;
  /** The verdict on a fresh read of its Nodes, and of the Machine of its name. */
  judgeAgain(): Promise<Verdict>;
}

/** The namespace's provider ids as of one moment, which many classes of one sweep can share. */
export type KnownInstances = Set<string | undefined>;

export async function findOrphans(pass: Pass, cloud: Cloud, known: KnownInstances = new Set()): Promise<Orphan[]> {
  const { control, target } = pass.cluster;
  const { namespace } = cloud.machineClass.metadata;
  const listed = await listVms(cloud);
  const isUnknown = (vm: ListedVm): boolean => !known.has(instanceOf(vm.providerID));
  if (!listed.some(isUnknown)) return [];

  // The Machines are read after the VMs, so that every listed VM's Machine is among them.
  for await (const machine of control.scan(Machines, { namespace })) known.add(instanceOf(machine.spec?.providerID));
  const suspects = await withoutNeighbours(pass, namespace, listed.filter(isUnknown));
  if (suspects.length === 0) return [];

  const machines = await control.list(Machines, { namespace });
  const byName = new Map(machines.map((machine) => [machine.metadata.name, machine]));
  const basics = { listed, traits: await cloud.traits(), now: pass.clock.now() };
  const hasTwin = (vm: ListedVm): boolean =>
    suspects.some((each) => each !== vm && each.machineName === vm.machineName);
  const candidates = suspects.filter((vm) => {
    const machine = byName.get(vm.machineName);
    return !machine || !accountsFor(machine, vm, basics) || (!machine.spec?.providerID && hasTwin(vm));
  });
  if (candidates.length === 0) return [];

  const isOurs = await ownershipTest(
    pass,
    namespace,
    candidates,
    listed.some((vm) => !isUnknown(vm)),
  );
  const { nodes, doubtAboutNodes } = await readNodes(pass, machines);
  const instances = new Set(listed.map(({ providerID }) => instanceOf(providerID)));
  const nodesOf = new Map(candidates.map((vm) => [vm, nodes.filter((node) => runsOn(node, vm, instances))]));
  const readiness = (vm: ListedVm): number => Number(nodesOf.get(vm)?.some(isReady) ?? false);
  const circumstances: Circumstances = {
    ...{ ...basics, isOurs, doubtAboutNodes },
    listed: listed.toSorted((a, b) => readiness(a) - readiness(b)),
    machineless: candidates.filter(({ machineName }) => !byName.has(machineName)).length,
    // Gardener also deletes a class after each rollout, but then other machines live on.
    isShootDeleted: pass.cluster.hasExtension && isDeleting(cloud.machineClass) && machines.every(isDeleting),
  };
  return [...nodesOf].flatMap(([vm, own]) => {
    const judgeAgain = async (): Promise<Verdict> => {
      const fresh = await Promise.all(own.map(async ({ metadata }) => (await target?.get(Nodes, metadata)) ?? []));
      return judge(vm, await control.get(Machines, { namespace, name: vm.machineName }), fresh.flat(), circumstances);
    };
    const verdict = judge(vm, byName.get(vm.machineName), own, circumstances);
    return verdict === 'keep' ? [] : [{ vm, cloud, nodes: own, verdict, judgeAgain }];
  });
}

/** A VM of another namespace is not ours, and one whose name could be no Machine's was not made for one. */
async function listVms(cloud: Cloud): Promise<ListedVm[]> {
  const { namespace } = cloud.machineClass.metadata;
  const listed = await cloud.list().catch((error): ListedVm[] => {
    if (hasCode(error, 'Unimplemented')) return [];
    throw error;
  });
  return listed.filter(
    (vm) => (vm.namespace || namespace) === namespace && parseKey(keyFor('Machine', namespace, vm.machineName)),
  );
}

/** Upstream does not tag a VM with its namespace, so an untagged one may belong to a Machine anywhere. */
async function withoutNeighbours(pass: Pass, namespace: string, vms: ListedVm[]): Promise<ListedVm[]> {
  if (vms.every((vm) => vm.namespace)) return vms;
  const others = (await machinesAnywhere(pass)).filter(({ metadata }) => metadata.namespace !== namespace);
  const names = new Set(others.map(({ metadata }) => metadata.name));
  const instances = new Set(others.map(({ spec }) => instanceOf(spec?.providerID)));
  return vms.filter((vm) => vm.namespace || !(names.has(vm.machineName) || instances.has(instanceOf(vm.providerID))));
}

async function ownershipTest(
  { cluster }: Pass,
  namespace: string,
  vms: readonly ListedVm[],
  listsOurOwn: boolean,
): Promise<Circumstances['isOurs']> {
  if (listsOurOwn || vms.every((vm) => vm.namespace)) return () => listsOurOwn;
  const sets = await cluster.control.list(MachineSets, { namespace, metadataOnly: true });
  return ({ machineName }) => sets.some(({ metadata }) => machineName.startsWith(`${metadata.name}-`));
}

async function readNodes(
  { cluster }: Pass,
  machines: readonly Machine[],
): Promise<{ nodes: Node[] } & Pick<Circumstances, 'doubtAboutNodes'>> {
  // Their Secret is missing, so the target at hand is not theirs.
  const isElsewhere = (machine: Machine): boolean => annotationOf(machine, OwnAnnotation.ownTarget) !== undefined;
  if (!cluster.target?.isFromSecret && machines.some(isElsewhere))
    return { nodes: [], doubtAboutNodes: 'target-suspect' };
  try {
    const nodes = (await cluster.target?.list(Nodes)) ?? [];
    const isSuspect =
      cluster.target !== undefined &&
      isTargetSuspect(machines, new Map(nodes.map((node) => [node.metadata.name, node])));
    return { nodes, doubtAboutNodes: isSuspect ? 'target-suspect' : undefined };
  } catch (error) {
    if (error instanceof KubeError) return { nodes: [], doubtAboutNodes: 'nodes-unreadable' };
    throw error;
  }
}
