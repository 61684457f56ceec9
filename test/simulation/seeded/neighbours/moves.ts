/** Flows that take a whole cluster away and bring it back: Gardener's, in their real order, and a backup tool's. */
import { minute } from '../../../../kube/kinds/duration.ts';
import type { Machine } from '../../../../kube/kinds/machine.ts';
import type { KubeObject } from '../../../../kube/kinds/meta.ts';
import {
  Deployments,
  MachineClasses,
  MachineDeployments,
  MachineSets,
  Machines,
  type Resource,
  Secrets,
} from '../../../../kube/kinds/resources.ts';
import { Label } from '../../../../kube/kinds/wire-keys.ts';
import { setLabel } from '../../../../kube/rules/metadata.ts';
import { aPlaceholder, secretName } from '../../../support/builders.ts';
import { isLive, nameOf, sizeOf } from '../fleet.ts';
import type { Stage } from '../stage.ts';
import { setReplicas } from './switches.ts';

const childrenFirst: readonly Resource[] = [Machines, MachineSets, MachineDeployments, MachineClasses, Secrets];
type Backup = Map<Resource, KubeObject[]>;

function objectsOf({ judge: { world, namespace } }: Stage, resource: Resource): KubeObject[] {
  return world.control
    .list(resource, { namespace })
    .filter((each) => resource !== Secrets || nameOf(each) === secretName);
}

/** Keeps name, labels, annotations and spec. What a machine was in the middle of is lost, and so it is excused. */
function save(stage: Stage): Backup {
  const { judge } = stage;
  for (const machine of judge.now.machines) {
    if (!isLive(machine) || !machine.spec?.providerID) judge.excused.add(nameOf(machine));
  }
  const stripped = ({ metadata: { name, namespace, labels, annotations }, ...object }: KubeObject) => ({
    ...object,
    metadata: { name, namespace, labels, annotations },
  });
  return new Map(childrenFirst.map((resource) => [resource, objectsOf(stage, resource).map(stripped) as KubeObject[]]));
}

/** Takes the finalizers off and then deletes, over and over until nothing is left. */
async function removeShallowly(stage: Stage, backup: Backup, gapSeconds: number): Promise<void> {
  const { judge } = stage;
  const { control } = judge.world;
  const saved = backup.get(Machines)?.map(nameOf) ?? [];
  while (childrenFirst.some((resource) => objectsOf(stage, resource).length > 0)) {
    for (const resource of childrenFirst) {
      const objects = objectsOf(stage, resource);
      for (const object of objects) {
        // A deletion that was asked for before the move still counts.
        if (!object.metadata.deletionTimestamp) judge.moved.add(object.metadata.uid);
        if (resource === Machines && !saved.includes(nameOf(object))) judge.excused.add(nameOf(object));
        control.edit(resource, object.metadata, ({ metadata }) => Object.assign(metadata, { finalizers: undefined }));
      }
      await stage.sleep(gapSeconds);
      for (const object of objects) control.delete(resource, object);
    }
    await stage.sleep(gapSeconds * 10);
  }
}

/** As both tools do, it leaves alone an object that already exists. */
async function bringBack(stage: Stage, backup: Backup, resource: Resource, gapSeconds = 0): Promise<void> {
  const { control } = stage.judge.world;
  for (const object of backup.get(resource) ?? []) {
    if (!control.peek(resource, object.metadata)) control.create(resource, object);
    await stage.sleep(gapSeconds);
  }
}

/** Mostly the cluster is at rest when it is moved, and then every one of its VMs must come through. */
function move(stage: Stage, flow: () => Promise<void>): void {
  stage.begin('cluster', async () => {
    if (stage.dice.chance(0.7)) await stage.untilSettled(3 * minute);
    const release = stage.isSettled && stage.judge.keepVms();
    await flow();
    await stage.untilSettled();
    if (release) release();
  });
}

export const moves = {
  migrate: (stage) =>
    move(stage, async () => {
      const { judge, dice } = stage;
      const { control } = judge.world;
      const placeholder = aPlaceholder({ metadata: { namespace: judge.namespace }, spec: { replicas: 0 } });
      stage.tell('Gardener migrates the control plane');
      control.delete(Deployments, control.get(Deployments, placeholder.metadata) as KubeObject);
      await stage.sleep(0, 0.5, 10);
      const backup = save(stage);
      // Gardener does not save a Machine that has no VM yet, nor a deployment's annotations.
      backup.set(
        Machines,
        (backup.get(Machines) as Machine[]).filter(({ spec }) => spec?.providerID),
      );
      for (const { metadata } of backup.get(MachineDeployments) ?? []) metadata.annotations = undefined;
      await removeShallowly(stage, backup, dice.pick([0, 0.05, 0.3]));
      if (dice.chance(0.5)) judge.world.flushRedis();
      await stage.sleep(1, 30, 200, 400);

      stage.tell('Gardener restores the control plane');
      control.create(Deployments, placeholder);
      for (const resource of [Secrets, MachineClasses, MachineSets, Machines, MachineDeployments]) {
        await bringBack(stage, backup, resource, dice.pick([0, 0.2]));
      }
      await stage.sleep(0, 5);
      setReplicas(stage, 1);
    }),

  /** The objects are lost at a stroke, and the controller runs all the while. */
  restoreBackup: (stage) =>
    move(stage, async () => {
      const backup = save(stage);
      stage.tell('the objects are lost');
      await removeShallowly(stage, backup, 0);
      await stage.sleep(5, 30, 200);
      stage.tell('a backup is restored, parents first');
      for (const resource of [Secrets, MachineClasses, MachineSets, MachineDeployments])
        await bringBack(stage, backup, resource);
      await stage.sleep(0, 0.2, 3, 3, 20);
      await bringBack(stage, backup, Machines, stage.dice.pick([0, 0.1]));
    }),

  hibernate: (stage) =>
    stage.begin('cluster', async () => {
      const { world, target } = stage.judge;
      const replicas = sizeOf(stage.judge.now.deployments[0]);
      const force = (): boolean => {
        for (const { metadata } of stage.judge.now.machines) {
          world.control.edit(Machines, metadata, (draft) => setLabel(draft, Label.forceDeletion, 'True'));
        }
        return stage.judge.now.machines.length === 0;
      };
      force();
      stage.scaleTo(0);
      if (!(await stage.until(force, 60 * minute, 5000)))
        return stage.judge.object('a shoot can hibernate', 'it still has Machines');
      stage.tell('the shoot hibernates');
      setReplicas(stage, 0);
      const asleep = target !== world.control && world.fail({ system: target?.id }, { status: 0, times: Infinity });
      await stage.sleep(10, 120, 300);
      if (asleep) asleep.remove();
      setReplicas(stage, 1);
      stage.scaleTo(replicas);
    }),
} satisfies Record<string, (stage: Stage) => void>;
