/**
 * What seeds have found, or seldom meet, written out. A seed takes another course after every change to the product, and a script does
 * not: the seed then chooses only the timing, the cloud's habits, and where the faults strike.
 */
import type { Node } from '../../../kube/kinds/core.ts';
import { minute, second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { MachineDeployments, Machines, Nodes } from '../../../kube/kinds/resources.ts';
import { Label } from '../../../kube/kinds/wire-keys.ts';
import { labelOf } from '../../../kube/rules/metadata.ts';
import { errorFor, type Match, type Trap } from '../world/wire.ts';
import { askToRemove } from './actors.ts';
import { expiryOf, isLive, nameOf, phaseOf } from './fleet.ts';
import { setReplicas } from './neighbours/switches.ts';
import type { Scenario } from './scenario.ts';
import type { Stage } from './stage.ts';

export interface Script extends Pick<Scenario, 'faults'> {
  readonly spec: Partial<Scenario['spec']>;
  readonly providerSpec?: object;
  readonly neighbour?: Scenario['neighbour'];
  /** Begins on a cluster at rest, and gives whether it came to the moment that it is about. */
  play(stage: Stage): Promise<boolean>;
}

const recreate = { type: 'Recreate' };
const rolling = (maxSurge: number, maxUnavailable: number) => ({
  type: 'RollingUpdate',
  rollingUpdate: { maxSurge, maxUnavailable },
});
const inPlace = (maxSurge: number, maxUnavailable: number) => ({
  type: 'InPlaceUpdate',
  inPlaceUpdate: { maxSurge, maxUnavailable, orchestrationType: 'Auto' },
});

const key = 'MachineDeployment/default/web';
const machineCreate = { verb: 'create', kind: 'Machine', namespace: 'default' };
const machineDelete = { verb: 'delete', kind: 'Machine', namespace: 'default' };

async function sprung(stage: Stage, trap: Trap): Promise<boolean> {
  const hasSprung = await stage.until(() => trap.hits, 15 * minute);
  trap.remove();
  return hasSprung;
}

/** Changes the template, and changes it back right after the first such request, whose worker dies. */
const takenBackAfter = (match: Match) => (stage: Stage) => {
  stage.useClass('large');
  const trap = stage.judge.world.after(match, ({ worker }) => {
    worker.kill();
    stage.useClass('small');
  });
  return sprung(stage, trap);
};

/** Adds a machine that never joins, and gives it once it has a VM. */
async function addDud(stage: Stage): Promise<Machine> {
  const { judge } = stage;
  const earlier = judge.now.machines.map(nameOf);
  const find = () => judge.now.machines.find((each) => !earlier.includes(nameOf(each)));
  judge.world.kubelets.joins = () => false;
  stage.scaleTo(earlier.length + 1);
  await stage.until(() => find()?.spec?.providerID);
  judge.world.kubelets.joins = () => true;
  return find() as Machine;
}

export const scripts = {
  'a Recreate is taken back before any machine goes': {
    spec: { replicas: 1, strategy: recreate },
    faults: [
      'crash before an effect',
      'crash after an effect',
      'short freeze',
      'lost lock',
      'emptied Redis',
      'API outage',
    ],
    play: takenBackAfter({ key, verb: 'update', kind: 'Node' }),
  },
  'a Recreate is taken back while its last machine goes': {
    spec: { replicas: 1, strategy: recreate },
    faults: [
      'crash before an effect',
      'create that goes on after its error',
      'lost lock',
      'dropped event',
      'Redis outage',
    ],
    play: takenBackAfter(machineDelete),
  },
  'a frozen worker marks Nodes for a Recreate that has been taken back': {
    spec: { replicas: 2, strategy: recreate },
    faults: ['refused request', 'dropped event', 'API outage'],
    async play(stage) {
      stage.useClass('large');
      const trap = stage.judge.world.freeze({ key, verb: 'update', kind: 'Node' }, { seconds: 100 }, 'before');
      const isFrozen = await sprung(stage, trap);
      stage.useClass('small');
      // One of its writes then conflicts, which ends its pass half way.
      stage.judge.world.edit(Nodes, stage.judge.now.nodes[0] as Node, { metadata: { labels: { touched: 'yes' } } });
      await stage.sleep(110);
      return isFrozen;
    },
  },
  'a Recreate runs beside a cluster whose target never answers': {
    spec: { replicas: 3, strategy: recreate },
    neighbour: 'broken',
    faults: ['short freeze', 'dropped event'],
    async play(stage) {
      stage.useClass('large');
      return stage.until(() => stage.judge.now.machines.some(({ spec }) => spec?.class?.name === 'large'));
    },
  },

  'an in-place update is taken back in the middle of a move': {
    spec: { replicas: 3, strategy: inPlace(0, 1) },
    faults: [
      'crash before an effect',
      'crash after an effect',
      'short freeze',
      'lost lock',
      'dropped event',
      'Redis outage',
    ],
    play: takenBackAfter({ key, verb: 'update', kind: 'Machine' }),
  },
  'an in-place update is taken back just as a Node is selected': {
    spec: { replicas: 4, strategy: inPlace(2, 0) },
    faults: ['crash after an effect', 'emptied Redis'],
    play: takenBackAfter(
      (request) =>
        request.key === key &&
        request.kind === 'Node' &&
        request.isWrite &&
        labelOf(request.body as Machine, Label.selectedForUpdate) !== undefined,
    ),
  },
  'an in-place update changes course while its surge machine is still going': {
    spec: { replicas: 3, strategy: inPlace(1, 0) },
    providerSpec: { joinDelay: '50s', deleteDelay: '20s' },
    faults: [
      'crash after an effect',
      'refused request',
      'lost reply',
      'create that goes on after its error',
      'cloud outage',
    ],
    async play(stage) {
      stage.useClass('medium');
      await stage.until(() => stage.judge.now.machines.some((each) => phaseOf(each) === 'Pending'));
      stage.useClass('small');
      const isGoing = await stage.until(() => !stage.judge.now.machines.every(isLive), 15 * minute);
      stage.useClass('large');
      return isGoing;
    },
  },
  'an in-place update is scaled while old machines cannot be deleted': {
    spec: { replicas: 3, strategy: inPlace(0, 0) },
    faults: ['crash before an effect', 'refused request', 'lost reply', 'late or repeated event', 'API outage'],
    async play(stage) {
      const refusal = stage.judge.world.fail(machineDelete, { times: Infinity });
      stage.useClass('large');
      await stage.sleep(1);
      stage.scaleTo(0);
      await stage.until(() => refusal.hits, 15 * minute);
      stage.scaleTo(5);
      await stage.sleep(60);
      return sprung(stage, refusal);
    },
  },

  'a rollout meets a preserved failed machine in the old set': {
    spec: { replicas: 4, strategy: rolling(2, 1), autoPreserveFailedMachineMax: 1 },
    providerSpec: { joinDelay: '50s' },
    faults: ['refused request'],
    async play(stage) {
      const { judge } = stage;
      judge.world.setCondition(nameOf(judge.now.nodes[0] as Machine), 'Ready', 'False');
      const isPreserved = await stage.until(() => judge.now.machines.some(expiryOf));
      await stage.sleep(15);
      stage.useClass('large');
      return isPreserved;
    },
  },

  'the autoscaler names a failed machine whose delete got no reply': {
    spec: { replicas: 1, strategy: rolling(1, 1) },
    faults: ['crash before an effect', 'lost reply', 'short freeze', 'late or repeated event', 'emptied Redis'],
    async play(stage) {
      const dud = await addDud(stage);
      const isLost = await sprung(stage, stage.judge.world.fail(machineDelete, { status: 0, when: 'after' }));
      await stage.sleep(20, 55);
      askToRemove(stage, nameOf(dud), true);
      return isLost;
    },
  },
  'the autoscaler names a failed machine while a frozen worker is replacing it': {
    spec: { replicas: 1, strategy: rolling(1, 1) },
    faults: ['refused request', 'lost reply', 'lost lock', 'API outage', 'cloud outage'],
    async play(stage) {
      const dud = await addDud(stage);
      const { world } = stage.judge;
      const trap = world.before(machineCreate, ({ worker }) => {
        worker.freeze(100 * second);
        askToRemove(stage, nameOf(dud), true);
      });
      const isFrozen = await sprung(stage, trap);
      await stage.sleep(110);
      return isFrozen;
    },
  },

  'a frozen worker makes a machine for a deployment that is gone': {
    spec: { replicas: 1, strategy: rolling(0, 0) },
    faults: ['crash before an effect', 'crash after an effect', 'lost lock', 'dropped event', 'emptied Redis'],
    async play(stage) {
      const { world } = stage.judge;
      stage.scaleTo(2);
      const isFrozen = await sprung(stage, world.freeze(machineCreate, { seconds: 100 }, 'before'));
      world.delete(MachineDeployments, 'web');
      await stage.until(() => !world.get(MachineDeployments, 'web'));
      world.control.create(MachineDeployments, stage.deployment);
      await stage.sleep(120);
      return isFrozen;
    },
  },
  'a machine is deleted while its create is unanswered and its VM cannot be looked up': {
    spec: { replicas: 1, strategy: rolling(1, 1) },
    providerSpec: { nodeNamePrefix: 'node-' },
    faults: [
      'crash before an effect',
      'crash after an effect',
      'refused request',
      'lost reply',
      'lost lock',
      'dropped event',
    ],
    async play(stage) {
      const { world } = stage.judge;
      const loseReply = ({ name = '' }): never => {
        world.cloud.always('status', 'Unavailable');
        world.delete(Machines, name);
        throw errorFor({ system: 'cloud' }, {});
      };
      stage.scaleTo(2);
      const isLost = await sprung(stage, world.after({ verb: 'create', kind: 'VM' }, loseReply));
      await stage.sleep(8 * 60);
      world.cloud.always('status', 'OK');
      return isLost;
    },
  },

  'the watchdog strikes just after a Node has failed, and a Machine is deleted': {
    spec: { replicas: 3, strategy: rolling(1, 0) },
    providerSpec: { createDelay: '0s', joinDelay: '0s', readLag: '0s', inProgress: false, deleteDelay: '0s' },
    faults: ['crash after an effect', 'lost reply', 'short freeze', 'emptied Redis', 'clock skew'],
    async play(stage) {
      const { world, now } = stage.judge;
      const [sick, doomed] = now.machines as [Machine, Machine];
      world.setCondition(labelOf(sick, Label.node) ?? '', 'Ready', 'False');
      const isNoticed = await stage.until(
        () => stage.judge.now.machines.some((each) => phaseOf(each) === 'Unknown'),
        5 * minute,
        200,
      );
      setReplicas(stage, 0);
      world.control.delete(Machines, doomed);
      await stage.sleep(300);
      setReplicas(stage, 1);
      return isNoticed;
    },
  },
} satisfies Record<string, Script>;

export type ScriptName = keyof typeof scripts;
