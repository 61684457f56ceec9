/** Writes as Gardener's cluster-autoscaler does: from a cache, the whole object at once, and again after a conflict. */
import { isConflict, isNotFound } from '../../kube/client/errors.ts';
import { MachineDeployments, Machines } from '../../kube/kinds/resources.ts';
import { Annotation } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, setAnnotation } from '../../kube/rules/metadata.ts';
import { phaseOf } from './namespace.ts';

export const protocols = ['priority', 'named', 'timed'];

/**
 * Decides now, on what the API shows now. Gives undefined if the autoscaler would skip the machine, and otherwise a
 * function that makes the writes, however much later it is called. Its retries do not look at the machine again.
 */
export async function decideToRemove(api, { namespace, deployment, machine, protocol, now = Date.now }) {
  const cached = {
    deployment: await api.get(MachineDeployments, { namespace, name: deployment }),
    machine: await api.get(Machines, { namespace, name: machine }),
  };
  const requested = annotationOf(cached.deployment, Annotation.triggerDeletion)?.split(',') ?? [];
  const isGoing = !cached.machine || cached.machine.metadata.deletionTimestamp || phaseOf(cached.machine) === 'Failed';
  if (isGoing || requested.some((entry) => entry.split('~')[0] === machine)) return undefined;

  return async () => {
    if (protocol === 'priority') {
      await rewrite(api, Machines, cached.machine, (draft) => setAnnotation(draft, Annotation.priority, '1'));
    }
    // It runs in a time zone of its own.
    const time = `${new Date(now() + 3_600_000).toISOString().slice(0, 19)}+01:00`;
    await rewrite(api, MachineDeployments, cached.deployment, (draft) => {
      // Go leaves out a zero, and writes out what is empty.
      draft.spec.replicas = draft.spec.replicas - 1 || undefined;
      draft.spec.template.metadata.creationTimestamp = null;
      draft.spec.template.spec.nodeTemplate ??= { metadata: { creationTimestamp: null }, spec: {} };
      if (protocol === 'priority') return;
      const entries = [
        annotationOf(draft, Annotation.triggerDeletion),
        protocol === 'timed' ? `${machine}~${time}` : machine,
      ];
      setAnnotation(draft, Annotation.triggerDeletion, entries.filter(Boolean).join(','));
      if (protocol === 'timed') setAnnotation(draft, Annotation.lastScaledByAutoscaler, time);
    });
  };
}

async function rewrite(api, resource, cached, edit) {
  for (let object = cached; object; object = await api.get(resource, cached.metadata)) {
    const draft = structuredClone(object);
    edit(draft);
    try {
      return await api.update(resource, draft);
    } catch (error) {
      if (!isConflict(error) && !isNotFound(error)) throw error;
    }
  }
}
