import { KubeError } from '../../../../kube/client/errors.ts';
import { second } from '../../../../kube/kinds/duration.ts';
import { Machines, Nodes, PersistentVolumes, Pods } from '../../../../kube/kinds/resources.ts';
import { aMachine, aMachineClass, aPod, aSecret, merged } from '../../../support/builders.ts';
import { aClaim, anAttachment, aVolume, claiming } from '../../../support/workloads.ts';
import { createWorld } from '../../world.ts';

export const unserved = new KubeError({
  status: 404,
  reason: 'Refused',
  message: 'the server could not find the resource',
});

/** One running machine `m`, on the Node `m`. */
export async function scene(spec = {}, options = {}) {
  const world = createWorld({ target: 'separate', ...options });
  world.add(aSecret(), aMachineClass(), aMachine('m', { spec }));
  await world.run({ seconds: 10 });
  const editAttached = (change) =>
    world.edit(Nodes, 'm', ({ status }) => {
      status.volumesAttached = change(status.volumesAttached ?? []);
    });
  const pod = (name, overrides) => {
    const base = { metadata: { labels: { app: name } }, spec: { nodeName: 'm', terminationGracePeriodSeconds: 30 } };
    return world.add(aPod(name, merged(base, overrides)))[0];
  };
  return {
    world,
    pod,
    /** Its claim and volume have the pod's name, unless another is given. */
    claimPod(name, priority = 0, volume = name) {
      if (!world.get(PersistentVolumes, volume)) {
        world.add(aVolume(volume), aClaim(volume), anAttachment(volume, 'm'));
        editAttached((attached) => [...attached, { name: `kubernetes.io/csi/virtual^id-${volume}` }]);
      }
      return pod(name, { spec: { priority, volumes: claiming(volume) } });
    },
    detach: (volume) => editAttached((attached) => attached.filter(({ name }) => !name.endsWith(volume))),
    reattach: (volume) => world.add(anAttachment(volume, 'elsewhere')),
    start() {
      world.delete(Machines, 'm');
      return world.now();
    },
    finish: (within) => world.until(() => !world.get(Machines, 'm'), within),
    operation: () => world.get(Machines, 'm').status.lastOperation,
    pods: () => world.list(Pods).map(({ metadata }) => metadata.name),
    evictions: (name) => world.sent({ verb: 'evict', ...(name && { name }) }),
    evicted: () => world.sent({ verb: 'evict', result: 'ok' }).map(({ name }) => name),
    deletions: () => world.sent({ verb: 'delete', kind: 'Pod' }),
  };
}

export const secondsBetween = (start, end) => Math.floor((end - start) / second);
