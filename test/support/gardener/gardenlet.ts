/** gardenlet's and the worker actuator's single steps for one shoot, and the states that they wait for. */
import { modify } from '../../../kube/client/modify.ts';
import { Extensions, ScrapeConfigs } from '../../../kube/kinds/gardener.ts';
import {
  Deployments,
  Leases,
  MachineClasses,
  MachineDeployments,
  MachineSets,
  Machines,
  Namespaces,
  Secrets,
} from '../../../kube/kinds/resources.ts';
import { anExtension, anUpstreamDeployment, merged } from '../builders.ts';
import { until } from '../until.ts';

const upstream = 'machine-controller-manager';
export const machineKinds = [Machines, MachineSets, MachineDeployments, MachineClasses];

/** Why gardenlet would go on waiting for the Extension, or undefined. */
export function extensionProblem({ metadata: { annotations = {}, generation }, status }, type) {
  const askedAt = Math.floor(Date.parse(annotations['gardener.cloud/timestamp']) / 1000) * 1000;
  if (status?.lastError) return status.lastError.description;
  if (status?.observedGeneration !== generation) return 'the generation is old';
  if (annotations['gardener.cloud/operation']) return 'the operation is not picked up';
  if (status.lastOperation?.state !== 'Succeeded') return 'it has not succeeded';
  if (type && status.lastOperation.type !== type) return `the type is ${status.lastOperation.type}`;
  return askedAt > Date.parse(status.lastOperation.lastUpdateTime) ? 'the answer is old' : undefined;
}

function isHealthy({ metadata, spec, status = {} }) {
  const condition = (type) => status.conditions?.find((each) => each.type === type)?.status;
  if (status.failedMachines?.length > 0)
    throw new Error(`Gardener gives up on ${JSON.stringify(status.failedMachines)}`);
  return (
    status.observedGeneration === metadata.generation &&
    [status.replicas, status.updatedReplicas, status.availableReplicas].every(
      (n) => (n ?? 0) === (spec.replicas ?? 0),
    ) &&
    condition('Available') === 'True' &&
    [condition('Frozen'), condition('ReplicaFailure')].every((value) => value !== 'True') &&
    (condition('Progressing') ?? 'True') === 'True'
  );
}

export function gardenletFor({ kube }, namespace, { provider = 'virtual', sidecar = 'first' } = {}) {
  const get = (resource, name) => kube.get(resource, { namespace, name });
  const list = (resource) => kube.list(resource, { namespace });
  async function apply(resource, wanted, edit) {
    const found = await kube.get(resource, wanted.metadata);
    return found ? modify(kube, resource, found, edit) : kube.create(resource, wanted);
  }
  const withoutFinalizers = (resource, object) =>
    modify(kube, resource, object, ({ metadata }) => delete metadata.finalizers);

  const gardenlet = {
    labelNamespace(optedIn) {
      const labels = {
        sidecar,
        'gardener.cloud/role': 'shoot',
        'shoot.gardener.cloud/provider': provider,
        'extensions.gardener.cloud/millwright': optedIn ? 'true' : undefined,
      };
      const change = { metadata: { name: namespace, labels } };
      return apply(Namespaces, change, (draft) => Object.assign(draft, merged(draft, change)));
    },

    /** The whole pod template is written each time. */
    deployUpstream(replicas) {
      const spec = {
        priorityClassName: 'gardener-system-300',
        serviceAccountName: upstream,
        volumes: [{ name: 'kubeconfig', secret: { secretName: 'generic-token-kubeconfig' } }],
      };
      const metadata = { labels: { 'networking.gardener.cloud/to-dns': 'allowed' } };
      const wanted = anUpstreamDeployment({
        metadata: { namespace },
        spec: { replicas, template: { metadata, spec } },
      });
      return apply(Deployments, wanted, (draft) => Object.assign(draft.spec, wanted.spec));
    },
    scaleUpstream: async (replicas) =>
      modify(kube, Deployments, await get(Deployments, upstream), ({ spec }) => Object.assign(spec, { replicas })),
    deleteUpstream: async () => kube.delete(Deployments, await get(Deployments, upstream)),

    ask(operation) {
      const annotations = {
        'gardener.cloud/operation': operation,
        'gardener.cloud/timestamp': new Date().toISOString(),
      };
      const wanted = anExtension({ metadata: { namespace, annotations } });
      return apply(Extensions, wanted, ({ metadata }) => Object.assign(metadata, merged(metadata, { annotations })));
    },
    untilAnswered: (type) =>
      until(
        `the Extension of ${namespace} is ready`,
        async () => extensionProblem(await get(Extensions, 'millwright'), type),
        (problem) => !problem,
      ),
    untilError: () =>
      until(`the Extension of ${namespace} fails`, async () => (await get(Extensions, 'millwright')).status.lastError),
    deleteExtension: async () => kube.delete(Extensions, await get(Extensions, 'millwright')),
    untilNone: (...resources) =>
      until(
        `${namespace} has no ${resources.map(({ plural }) => plural)}`,
        async () => (await Promise.all(resources.map(list))).flat().map(({ metadata }) => metadata),
        (left) => left.length === 0,
      ),

    /** A failed machine ends the wait at once, as it ends Gardener's. */
    async untilWorkersReady() {
      let failure;
      const read = () => list(MachineDeployments);
      await until(`the deployments of ${namespace} are healthy`, read, (deployments) => {
        try {
          return deployments.every(isHealthy);
        } catch (error) {
          failure = error;
          return true;
        }
      });
      if (failure) throw failure;
    },
    async forceMachineDeletion() {
      for (const machine of await list(Machines)) {
        await modify(kube, Machines, machine, ({ metadata }) =>
          Object.assign(metadata.labels, { 'force-deletion': 'True' }),
        );
      }
    },
    async deleteAll(resource, { shallow = false, only = () => true } = {}) {
      for (const object of (await list(resource)).filter(only)) {
        if (shallow) await withoutFinalizers(resource, object);
        await kube.delete(resource, object);
      }
    },

    /** What a ShootState keeps. */
    async saveState() {
      const kept = ({ metadata: { name, labels, annotations }, spec }) => ({
        metadata: { namespace, name, labels, annotations },
        spec,
      });
      return { sets: (await list(MachineSets)).map(kept), machines: (await list(Machines)).map(kept) };
    },

    /** Plays the namespace controller, which gets no further if any finalizer stays. */
    async deleteNamespace({ kubectl }) {
      await kube.delete(Namespaces, await kube.get(Namespaces, { name: namespace }));
      const contents = [...machineKinds, Extensions, ScrapeConfigs, Deployments, Leases, Secrets];
      for (const resource of contents) await gardenlet.deleteAll(resource);
      await gardenlet.untilNone(...contents);
      await until(`${namespace} is gone`, async () => {
        const left = await kube.get(Namespaces, { name: namespace });
        const input = JSON.stringify({ ...left, spec: {} });
        if (left) await kubectl(['replace', `--raw=/api/v1/namespaces/${namespace}/finalize`, '-f', '-'], { input });
        return !left;
      });
    },
  };
  return gardenlet;
}
