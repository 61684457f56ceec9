/**
 * Takes one guard out at a time, to show that the simulation would notice its loss. The product has no switches for
 * that: each removal stands between the reconcilers and their ports, and undoes what the guard does there.
 */

import {
  MachineDeployments,
  MachineDisruptionBudgets,
  MachineSets,
  Machines,
  Pods,
} from '../../../kube/kinds/resources.ts';
import { Annotation, Finalizer, OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { removeFinalizer, setAnnotation } from '../../../kube/rules/metadata.ts';
import { DriverError } from '../../../providers/errors.ts';
import { isAutoPreserved, phaseOf, sizeOf } from './fleet.ts';
import { consentRemovals, evidenceRemovals } from './safety-guards.ts';
import {
  misreading,
  misreadingEach,
  neverStoring,
  onControl,
  onDriver,
  type Removal,
  withoutPreconditions,
} from './tampering.ts';

export const removals = {
  ...consentRemovals,
  ...evidenceRemovals,
  'conditional-updates': withoutPreconditions(['update', 'updateStatus']),
  'conditional-deletes': withoutPreconditions(['delete']),
  'lock-check'(world, services) {
    world.pool.checksLocks = false;
    return services;
  },
  'machine-finalizer': neverStoring(
    (object) => object.kind === 'Machine' && removeFinalizer(object, Finalizer.manager),
  ),
  'create-attempt-note': neverStoring((object) => setAnnotation(object, OwnAnnotation.createAttempt, undefined)),
  'idempotency-token': onDriver((driver, world) => ({
    create: (request) => driver.create({ ...request, token: String(world.random.fraction()) }),
  })),
  'read-lag-allowance': onDriver((driver) => ({
    traits: async (request) => ({ ...(await driver.traits(request)), readLagMs: 0 }),
  })),
  'orphan-sweep': onDriver(() => ({ list: () => Promise.reject(new DriverError('Unimplemented', 'no list')) })),
  'failed-read-is-not-empty': onControl((api) => ({
    get: (resource, ref) => api.get(resource, ref).catch(() => undefined),
    list: (resource, query) => api.list(resource, query).catch(() => []),
  })),
  'derived-machine-names': onControl((api, world) => ({
    create(resource, draft) {
      const name = resource.kind === 'Machine' ? `${draft.metadata.name}${world.random.between(0, 9999)}` : undefined;
      return api.create(resource, name ? { ...draft, metadata: { ...draft.metadata, name } } : draft);
    },
  })),
  'meltdown-gate': misreading('Machine/', Machines, (machines) => {
    for (const machine of machines.filter((each) => phaseOf(each) !== 'Unknown')) {
      machine.status = { currentStatus: { phase: 'Running' } };
      Reflect.deleteProperty(machine.metadata, 'deletionTimestamp');
    }
    return machines;
  }),
  'preserved-count': misreading('MachineSet/', Machines, (machines) => {
    for (const machine of machines.filter(isAutoPreserved)) setAnnotation(machine, Annotation.preserve, 'now');
    return machines;
  }),
  'available-count': misreading('MachineDeployment/', MachineSets, (sets) =>
    sets.map((set) => ({ ...set, status: { ...set.status, availableReplicas: sizeOf(set) } })),
  ),
  'draining-count': misreading('MachineDeployment/', MachineSets, (sets) =>
    sets.map((set) => ({ ...set, status: { ...set.status, replicas: sizeOf(set) } })),
  ),
  drain: misreading('Machine/', Pods, () => []),
  'named-removals': misreadingEach('', MachineDeployments, (each) =>
    setAnnotation(each, Annotation.triggerDeletion, undefined),
  ),
  'budget-grants': misreading('', MachineDisruptionBudgets, () => []),
  'budget-count': misreadingEach('', MachineDisruptionBudgets, ({ spec }) =>
    Object.assign(spec, { maxDisrupted: 100 }),
  ),
  'budget-windows': misreadingEach('', MachineDisruptionBudgets, ({ spec }) =>
    Object.assign(spec, { windows: undefined }),
  ),
  'budget-turns': misreadingEach('MachineDeployment/', MachineDisruptionBudgets, ({ status }) =>
    Object.assign(status ?? {}, { turn: undefined, waiting: undefined }),
  ),
  poll: (_world, services, worker) => ({
    ...services,
    waker: {
      wake: async (wakeUps) => (worker.job.key.startsWith('Poll/') ? undefined : services.waker.wake(wakeUps)),
    },
  }),
} satisfies Record<string, Removal>;

export type Guard = keyof typeof removals;
