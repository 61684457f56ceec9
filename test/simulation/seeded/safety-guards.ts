/** The guards of consent and evidence, each taken out as in `guards.ts`. */
import { ServerClock } from '../../../kube/client/server-clock.ts';
import { second } from '../../../kube/kinds/duration.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import { Deployments, Leases, MachineSets, Machines, Namespaces, Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { Label, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { setAnnotation, setLabel } from '../../../kube/rules/metadata.ts';
import { hasCode } from '../../../providers/errors.ts';
import { aPlaceholder } from '../../support/builders.ts';
import { misreading, misreadingEach, onApis, onControl, onDriver, type Removal, together } from './tampering.ts';

/** Otherwise a worker would write its misreading back, and so make it true. */
const keepingNamespaces = onControl((api) => ({
  update: async (resource, object) => (resource.kind === 'Namespace' ? object : api.update(resource, object)),
}));

const lastReads = new WeakMap<object, { at: number; deployment: KubeObject | undefined }>();

export const consentRemovals = {
  consent: (_world, services) => ({ ...services, assumeConsent: true }),
  'pause-annotation': together(
    misreadingEach('', Namespaces, (each) => setAnnotation(each, OwnAnnotation.paused, undefined)),
    keepingNamespaces,
  ),
  'placeholder-replicas': misreadingEach('', Deployments, ({ spec }) => Object.assign(spec ?? {}, { replicas: 1 })),
  'placeholder-label': misreadingEach('', Deployments, ({ spec }) =>
    Object.assign(spec ?? {}, { template: aPlaceholder().spec.template }),
  ),
  'upstream-pods': misreadingEach('', Deployments, (each) => Object.assign(each, { status: {} })),
  'upstream-lease': misreading('', Leases, () => []),
  'shoot-label': together(
    misreadingEach('', Namespaces, ({ metadata }) => Object.assign(metadata, { labels: undefined })),
    keepingNamespaces,
  ),
  /** A read of the switch may be answered from one that is up to two seconds old. */
  'fresh-consent': onControl((api, world) => ({
    async get(resource, ref) {
      if (resource.kind !== 'Deployment' || ref.namespace !== 'default') return api.get(resource, ref);
      const last = lastReads.get(world);
      if (last && last.at >= world.now() - 2 * second) return last.deployment as never;
      const read = { at: world.now(), deployment: await api.get(resource, ref) };
      lastReads.set(world, read);
      return read.deployment;
    },
  })),
  'server-clock'(_world, services, worker) {
    if (worker.clock instanceof ServerClock) worker.clock = worker.clock.local;
    return { ...services, clock: worker.clock };
  },
  'timeouts-after-a-stop': misreadingEach('', Namespaces, (each) => {
    setAnnotation(each, OwnAnnotation.active, '2020-01-01T00:00:00Z');
    setAnnotation(each, OwnAnnotation.interrupted, undefined);
  }),
} satisfies Record<string, Removal>;

const copyKey = 'Machine/default/copy-';

export const evidenceRemovals = {
  'ready-node': misreadingEach('OrphanVms/', Nodes, (node) => Object.assign(node, { status: {} })),
  'second-sweep': (_world, services) => ({
    ...services,
    settings: { ...services.settings, machineSafetyOrphanVmsPeriod: 10 * second },
  }),
  'orphan-brake': onDriver((driver) => ({
    async list(request) {
      const vms = await driver.list(request);
      return [...vms.filter((vm) => vm.namespace), ...vms.filter((vm) => !vm.namespace).slice(0, 1)];
    },
  })),
  /** Ids in another letter case then look like other VMs. */
  'instance-comparison': onDriver((driver) => ({
    list: async (request) =>
      (await driver.list(request)).map((vm) => ({ ...vm, providerID: vm.providerID.replace(/-VM/, '_VM') })),
  })),
  'tags-before-drain': onDriver((driver) => ({
    status: (request) =>
      driver.status(request).catch((error) => {
        if (!hasCode(error, 'FailedPrecondition')) throw error;
        return {
          providerID: request.machine.spec?.providerID ?? '',
          nodeName: request.machine.metadata.labels?.node ?? '',
        };
      }),
  })),
  /** Lists show the right cluster's Nodes, so the target looks sound although the machine's own Node is not found. */
  'suspect-target': misreading('', Nodes, (nodes, world) => (nodes.length > 0 ? nodes : world.nodes())),
  /** A copy finds no rival: not among the Machines, on the VM's tags, or on the Node's label. */
  'rival-claims': together(
    misreading(copyKey, Machines, () => []),
    misreadingEach(copyKey, Nodes, (node) => setLabel(node, Label.machineName, undefined)),
    onDriver((driver) => ({
      status: async (request) => ({ ...(await driver.status(request)), machineName: undefined }),
    })),
  ),
  'restored-first': misreadingEach('MachineSet/', Machines, (machine) => {
    setAnnotation(machine, OwnAnnotation.restored, undefined);
    if (machine.spec?.providerID) machine.status ??= { currentStatus: { phase: 'CrashLoopBackOff' } };
  }),
  'untimed-entry': misreadingEach('MachineDeployment/', MachineSets, (set) =>
    setAnnotation(set, OwnAnnotation.removalDetails, undefined),
  ),
  'shared-failure': onDriver((driver) => ({
    status: async (request) => {
      const status = await driver.status(request);
      return request.machine.status?.currentStatus?.phase === 'Unknown' ? { ...status, state: 'stopped' } : status;
    },
  })),
  'eviction-not-found': onApis('Machine/', (api) => ({
    evict: (pod) =>
      api.evict(pod).catch((error) => {
        if (error.status !== 404) throw error;
        return api.delete(Pods, pod, { gracePeriodSeconds: 0 }).then(() => undefined);
      }),
  })),
} satisfies Record<string, Removal>;
