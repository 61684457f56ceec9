/** What users, the autoscaler and bad luck do to a cluster while the reconcilers work. */
import { second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import type { KubeObject } from '../../../kube/kinds/meta.ts';
import {
  MachineDeployments,
  MachineSets,
  Machines,
  Nodes,
  PodDisruptionBudgets,
  Pods,
  type Resource,
} from '../../../kube/kinds/resources.ts';
import { formatTime } from '../../../kube/kinds/time.ts';
import { Annotation, Label } from '../../../kube/kinds/wire-keys.ts';
import { isDeleting, labelOf, setAnnotation, setLabel } from '../../../kube/rules/metadata.ts';
import { conditionOf } from '../../../kube/rules/node-conditions.ts';
import { aMachine, aPod } from '../../support/builders.ts';
import { budgetActors } from './budgets.ts';
import {
  expiryOf,
  isLive,
  isReady,
  machinesOf,
  nameOf,
  namesIn,
  nodeOf,
  ownerIn,
  phaseOf,
  sizeOf,
  versionIn,
} from './fleet.ts';
import { mistakes } from './neighbours/mistakes.ts';
import { moves } from './neighbours/moves.ts';
import { outages } from './neighbours/outages.ts';
import { switches } from './neighbours/switches.ts';
import type { Stage } from './stage.ts';

export const classNames = ['small', 'medium', 'large'] as const;

const someMachine = ({ judge, dice }: Stage): Machine | undefined => dice.pick(judge.now.machines.filter(isLive));

function setReady({ judge }: Stage, name: string | undefined, status: string): void {
  const { cloud, kubelets } = judge.world;
  const isHeard = cloud.ledger
    .ofNode(name ?? '')
    .some((vm) => !kubelets.isSilent(vm) && vm.namespace === judge.namespace);
  if (name && isHeard) judge.world.setCondition(name, 'Ready', status, judge.namespace);
}

/** Creates the object again as soon as its name is free. */
function recreate<T extends KubeObject>({ judge: { world } }: Stage, resource: Resource<T>, draft: T): void {
  const old = world.control.get(resource, draft.metadata);
  if (old && isDeleting(old)) return;
  const retry = (): void => {
    if (world.control.peek(resource, draft.metadata)) world.clock.after(second, retry);
    else world.control.create(resource, draft);
  };
  if (old) world.control.delete(resource, old);
  retry();
}

/** The autoscaler's one write. Its older versions give no time, and know an entry only as they wrote it. */
export function askToRemove(stage: Stage, name: string, isTimed: boolean): void {
  stage.edit((draft) => {
    const entries = draft.metadata.annotations?.[Annotation.triggerDeletion]?.split(',') ?? [];
    const known = isTimed ? namesIn(draft, Annotation.triggerDeletion) : entries;
    if (sizeOf(draft) === 0 || known.includes(name)) return;
    const time = formatTime(stage.judge.world.now());
    setAnnotation(draft, Annotation.triggerDeletion, [...entries, isTimed ? `${name}~${time}` : name].join());
    if (isTimed) setAnnotation(draft, Annotation.lastScaledByAutoscaler, time);
    draft.spec.replicas = sizeOf(draft) - 1;
  });
}

export const actors = {
  ...switches,
  ...moves,
  ...mistakes,
  ...outages,
  ...budgetActors,

  scale: (stage) => stage.scaleTo(stage.dice.between(0, 5)),
  scaleUp: (stage) => stage.edit((draft) => Object.assign(draft.spec, { replicas: sizeOf(draft) + 1 })),
  changeTemplate: (stage) => stage.useClass(stage.dice.pick(classNames)),
  changeNodeLabel: (stage) =>
    stage.edit(({ spec }) => {
      const nodeTemplate = { metadata: { labels: { colour: stage.dice.pick(['red', 'blue']) } } };
      Object.assign(spec.template.spec ?? {}, { nodeTemplate });
    }),
  rollBack: (stage) => stage.edit(({ spec }) => Object.assign(spec, { rollbackTo: {} })),
  pause(stage) {
    const deployment = stage.pickDeployment();
    const setPaused = (paused: boolean) => stage.edit(({ spec }) => Object.assign(spec, { paused }), deployment);
    setPaused(true);
    stage.judge.world.clock.after(stage.dice.between(1, 120 * second), () => setPaused(false));
  },

  deleteMachine(stage) {
    const machine = someMachine(stage);
    if (machine) stage.judge.world.control.delete(Machines, machine);
  },
  deleteNode({ judge, dice }) {
    const node = dice.pick(judge.now.nodes);
    if (node) judge.target?.delete(Nodes, node);
  },
  recreateMachine: (stage) =>
    recreate(stage, Machines, aMachine('single', { metadata: { namespace: stage.judge.namespace } })),
  recreateDeployment: (stage) => recreate(stage, MachineDeployments, stage.deployment),

  sicken: (stage) => setReady(stage, stage.dice.pick(stage.judge.now.nodes.map(nameOf)), 'False'),
  sickenAll(stage) {
    for (const node of stage.judge.now.nodes) setReady(stage, nameOf(node), 'False');
  },
  heal(stage) {
    const { now, world } = stage.judge;
    const sick = now.nodes.filter((node) => !isReady(node) && world.cloud.ledger.has(node.spec?.providerID ?? ''));
    setReady(stage, stage.dice.pick(sick.map(nameOf)), 'True');
  },
  plantOrphanVm({ judge: { world, namespace } }) {
    const name = `orphan-${world.cloud.vms.length}`;
    world.cloud.plant({ providerID: `virtual:///${namespace}/${name}`, namespace, machine: name, nodeName: name });
  },

  /** Half of the pods have a disruption budget that never lets them go. */
  schedulePod({ judge: { now, target, world }, dice }) {
    const node = dice.pick(now.nodes.filter((each) => isReady(each) && !each.spec?.unschedulable));
    const isInUse = now.machines.some((machine) => isLive(machine) && node && nodeOf(now, machine) === node);
    if (!node || !target || !isInUse) return;
    const name = `pod-${world.now()}-${target.view(Pods).length}`;
    target.put(Pods, aPod(name, { metadata: { labels: { name } }, spec: { nodeName: nameOf(node) } }));
    if (dice.chance(0.5)) return;
    const status = { observedGeneration: 1, disruptionsAllowed: 0, currentHealthy: 1, expectedPods: 2 };
    const spec = { selector: { matchLabels: { name } } };
    target.put(PodDisruptionBudgets, { metadata: { namespace: 'default', name }, spec, status });
  },

  changePreserveLimit: (stage) =>
    stage.edit(({ spec }) => Object.assign(spec, { autoPreserveFailedMachineMax: stage.dice.between(0, 2) })),
  askForPreservation(stage) {
    const { judge, dice } = stage;
    const machine = someMachine(stage);
    const node = machine && nodeOf(judge.now, machine);
    const value = dice.pick(['now', 'when-failed', 'false', undefined]);
    const annotate = (draft: Machine): void => setAnnotation(draft, Annotation.preserve, value);
    if (node && dice.chance(0.5)) judge.target?.edit(Nodes, node.metadata, annotate as () => void);
    else if (machine) judge.world.control.edit(Machines, machine.metadata, annotate);
  },

  /** The autoscaler chooses from its cache, and its write may land a minute later, whatever has happened by then. */
  removeByName(stage) {
    const { judge, dice } = stage;
    const [deployment] = judge.now.deployments;
    const progress = deployment?.status?.conditions?.find(({ type }) => type === 'Progressing');
    const isRollingOut = judge.now.sets.length > 1 && progress?.reason !== 'NewMachineSetAvailable';
    if (!deployment || isRollingOut) return;
    const known = machinesOf(judge.now, deployment).filter(
      (each) => isLive(each) && phaseOf(each) !== 'Failed' && !expiryOf(each),
    );
    const machine = known.find((each) => phaseOf(each) !== 'Running') ?? dice.pick(known);
    if (!machine) return;
    const isTimed = dice.chance(0.5);
    const ask = (): void => askToRemove(stage, nameOf(machine), isTimed);
    const delay = dice.pick([0, 5, 30, 60]) * second;
    judge.world.clock.after(delay, ask);
    // With a cache that lags, it chooses the same machine again, and is held back only by its own earlier entry.
    if (dice.chance(0.3)) judge.world.clock.after(delay + dice.pick([10, 50]) * second, ask);
  },
} satisfies Record<string, (stage: Stage) => void>;

/** The program on each Node that carries out an in-place update once it is told to. */
export function runUpdaters({ judge, dice }: Stage): void {
  judge.onChange(Nodes, ({ before, after }) => {
    const isDue = (node: typeof after) => conditionOf(node, 'InPlaceUpdate')?.reason === 'ReadyForUpdate';
    if (!after || !isDue(after) || isDue(before)) return;
    judge.world.clock.after(dice.between(1, 40) * second, () =>
      judge.target?.edit(Nodes, after.metadata, (node) => {
        if (labelOf(node, Label.selectedForUpdate)) setLabel(node, Label.updateResult, 'successful');
      }),
    );
  });
}

/**
 * Kubernetes' garbage collector, but only for what a worker created after it had lost its lock, or for an owner that
 * was moved away. Owners must remove all their other children themselves.
 */
export function collectLateChildren({ judge }: Stage): void {
  const { clock, control } = judge.world;
  const collect = <T extends KubeObject>(children: Resource<T>, owners: 'sets' | 'deployments'): void =>
    judge.onWrite(children, ({ before, object }, { underLock }) => {
      const look = (): void => {
        const child = versionIn(control.view(children), object);
        if (child && !child.metadata.ownerReferences) return;
        if (child && ownerIn<KubeObject>(judge.now[owners], child)) clock.after(10 * second, look);
        else if (child) control.delete(children, child);
      };
      if (!before && (!underLock || judge.moved.size > 0)) clock.after(10 * second, look);
    });
  collect(Machines, 'sets');
  collect(MachineSets, 'deployments');
}
