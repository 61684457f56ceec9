import fc from 'fast-check';
import t from 'tap';
import { currentTerminal, linesOf } from '../../../cli/inspect/terminal.ts';
import { DryRun } from '../../../cli/plan/dry-run.ts';
import { parseSelector } from '../../../cli/plan/parse-selector.ts';
import { renderPlan } from '../../../cli/plan/plan-text.ts';
import { KubeError } from '../../../kube/client/errors.ts';
import { Nodes, Pods } from '../../../kube/kinds/resources.ts';
import { formatSelector, selects } from '../../../kube/rules/selector.ts';
import {
  aMachine,
  aMachineClass,
  aMachineDeployment,
  aMachineSet,
  aNamespace,
  aNode,
  anUpstreamDeployment,
  aPlaceholder,
  aPod,
  stored,
  userData,
} from '../../support/builders.ts';
import { renewLease } from '../../support/dumps.ts';
import { holds } from '../../support/properties.ts';
import { createWorld } from '../world.ts';
import { editWeb, emptyScene, liveNames, setKey, sizes, useClass, withDeployment } from './scenes.ts';

/** The API that a plan gets here has no way to write. */
function planOf(world, list = world.api.list) {
  const api = { get: world.api.get, list };
  let ticks = 0;
  return new DryRun({
    connections: { control: api, defaultTarget: { id: 'control', server: 'control', api } },
    settings: world.settings,
    providers: ['virtual'],
    clock: { now: () => world.now() + ticks++ },
  }).run();
}
const stepsOf = ({ steps }, action) =>
  steps.filter((step) => step.action === action).map(({ kind, name }) => `${kind} ${name}`);

/** Everything runs on, but no worker acts. */
async function stopped(spec) {
  const world = await withDeployment(spec);
  world.pool.size = 0;
  return world;
}

t.test('the plan for a cluster at rest is empty', async (t) => {
  const { states, ...plan } = await planOf(await stopped({ replicas: 2 }));
  t.match(states, [{ namespace: 'default', state: 'active' }]);
  t.same(plan, {
    examined: { MachineClass: 4, MachineDeployment: 1, MachineSet: 1, Machine: 2 },
    steps: [],
    waits: [],
    warnings: [],
    leases: [],
    errors: [],
  });
});

t.test('a plan names the very machines that are then created or deleted', async (t) => {
  const world = await stopped({ replicas: 2 });
  for (const [replicas, action] of [
    [5, 'create'],
    [3, 'delete'],
  ]) {
    const before = liveNames(world);
    editWeb(world, { replicas });
    const plan = await planOf(world);
    world.pool.size = 8;
    await world.run({ minutes: 1 });
    world.pool.size = 0;
    const after = liveNames(world);
    const affected = [...before, ...after].filter((name) => before.includes(name) !== after.includes(name));
    const kinds = action === 'create' ? ['Machine'] : ['Machine', 'VM', 'Node'];
    t.same(
      stepsOf(plan, action),
      kinds.flatMap((kind) => affected.map((name) => `${kind} ${name}`)),
    );
    t.match(plan.steps.find(({ kind }) => kind === 'MachineSet').details, [
      /^metadata.annotations\[deployment.kubernetes.io\/desired-replicas\]: "\d" → "\d"$/,
    ]);
    if (action === 'delete') t.match(plan.steps[0].details, [/first in the scale-down order/]);
  }
});

t.test('a plan follows a rollout until it has to wait, and shows the pods that would go', async (t) => {
  const world = await stopped({ replicas: 2, strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } });
  const [first] = liveNames(world);
  world.add(aPod('app', { spec: { nodeName: first } }));
  useClass(world, 'large');
  const plan = await planOf(world);
  t.has(stepsOf(plan, 'delete'), [`Machine ${first}`, 'Pod app']);
  t.match(plan.steps.find(({ action, kind }) => action === 'create' && kind === 'MachineSet').details, [
    /^with \d replicas$/,
  ]);
  t.match(plan.waits.find(({ kind }) => kind === 'MachineDeployment').message, /^Rolling out from/);
  t.same([sizes(world), world.list(Pods).length], [{ small: 2 }, 1]);
});

t.test('a plan warns of machines that would fail and of invalid objects, and shows no secret', async (t) => {
  const world = await stopped({ replicas: 1 });
  const [name] = liveNames(world);
  world.edit(Nodes, name, { metadata: { finalizers: [] } });
  world.delete(Nodes, name);
  world.add(aMachine('unborn'), aMachineDeployment('bad', { spec: { strategy: undefined } }));
  const plan = await planOf(world);
  const waitOf = (subject) => plan.waits.find((wait) => wait.name === subject).message;
  t.match([waitOf(name), waitOf('bad')], [/The machine fails at/, /spec.strategy.type/]);
  t.ok(stepsOf(plan, 'create').includes('VM unborn'));
  t.notMatch(JSON.stringify(plan), new RegExp(`token-secret|${btoa(userData).slice(0, 20)}`));
  t.equal(world.cloud.vms.length, 1);
});

t.test('a plan stops at a machine that has no VM yet, whether or not it has an owner', async (t) => {
  const world = emptyScene({ workers: 0 });
  world.add(aMachine('ownerless'), aMachineSet('web'));
  await world.pass(setKey);
  const plan = await planOf(world);
  const vms = stepsOf(plan, 'create').filter((step) => !step.startsWith('Secret bootstrap-token-'));
  t.same([vms, plan.errors], [liveNames(world).map((name) => `VM ${name}`), []]);
});

t.test('a plan that cannot read the Nodes says so, and deletes nothing for it', async (t) => {
  const world = await stopped({ replicas: 1 });
  const forbidden = new KubeError({ status: 403, reason: 'Forbidden', message: 'nodes is forbidden' });
  const plan = await planOf(world, (resource, query) =>
    resource === Nodes ? Promise.reject(forbidden) : world.api.list(resource, query),
  );
  t.match(
    plan.errors.find(({ kind }) => kind === 'Machine'),
    { message: 'nodes is forbidden' },
  );
  t.same(plan.steps, []);
});

t.test("a plan goes ahead while upstream's Lease is fresh, and names it", async (t) => {
  const world = await stopped({ replicas: 1 });
  await renewLease(world.api, 'default', world.now());
  editWeb(world, { replicas: 2 });
  const plan = await planOf(world);
  t.same(plan.leases, [{ kind: 'Lease', namespace: 'default', name: 'machine-controller-manager' }]);
  t.equal(stepsOf(plan, 'create').length, 1);
});

t.test("a plan goes ahead in a namespace that is upstream's, stopped or paused, and says which", async (t) => {
  for (const [state, object, command] of [
    ['upstream', anUpstreamDeployment(), 'millwright take-over -n default'],
    ['stopped', aPlaceholder({ spec: { replicas: 0 } }), '--replicas=1'],
    [
      'paused',
      aNamespace('default', { metadata: { annotations: { 'machine.sapcloud.io/paused': '' } } }),
      'queue resume',
    ],
  ]) {
    const world = await stopped({ replicas: 1 });
    world.add(object);
    editWeb(world, { replicas: 2 });
    const plan = await planOf(world);
    t.same([stepsOf(plan, 'create').length, plan.warnings, plan.errors], [1, [], []], state);
    t.notMatch(plan.steps.map(({ kind }) => kind).join(), 'Namespace');
    t.match(
      linesOf(plan, renderPlan, currentTerminal()).join(),
      new RegExp(`Namespace default: ${state}\\..*${command}`),
    );
  }
});

t.test("a plan for a new class and machine in upstream's namespace comes to rest", async (t) => {
  const world = emptyScene({ workers: 0 });
  world.add(anUpstreamDeployment(), aMachine('theirs'));
  const plan = await planOf(world);
  t.same([plan.errors, stepsOf(plan, 'create').includes('VM theirs')], [[], true]);
});

t.test('a plan doubts the target if every Node is missing there, but not if one is', async (t) => {
  const world = await stopped({ replicas: 2 });
  const warningsWith = async (nodes) =>
    (await planOf(world, async (resource, query) => (resource === Nodes ? nodes : world.api.list(resource, query))))
      .warnings;
  t.same(await warningsWith(world.nodes().slice(1)), []);
  t.match(await warningsWith([]), [{ kind: 'Namespace', name: 'default', message: /--target-kubeconfig/ }]);
  const namesakes = world
    .nodes()
    .map(({ metadata: { name } }) => stored(aNode(name, { spec: { providerID: `virtual:///other-${name}` } })));
  t.equal((await warningsWith(namesakes)).length, 1, 'nor are Nodes of the same names, on other VMs, enough');
});

t.test('a plan warns of classes that the workers could not use', async (t) => {
  const world = await stopped({ replicas: 1 });
  world.add(
    aMachineClass('foreign', { provider: 'Alicloud' }),
    aMachineClass('borrowing', { credentialsSecretRef: { namespace: 'garden', name: 'keys' } }),
    aMachineClass('empty-aws', { provider: 'AWS' }),
  );
  const text = linesOf(await planOf(world), renderPlan, currentTerminal()).join('\n');
  t.match(text, 'MachineClass default/foreign: there is no driver for the provider "Alicloud"');
  t.match(text, 'MachineClass default/borrowing: the Secret garden/keys is in another namespace');
  t.match(text, /MachineClass default\/empty-aws: providerSpec\./);
  t.notMatch(text, 'MachineClass default/small');
});

t.test('a plan that finds nothing doubts the namespace', async (t) => {
  const plan = await planOf(createWorld({ workers: 0 }));
  t.match(linesOf(plan, renderPlan, currentTerminal())[0], /Is this the right namespace/);
});

t.test('a plan for a large new deployment makes each machine once', async (t) => {
  const world = emptyScene({ workers: 0 });
  world.add(aMachineDeployment('web', { spec: { replicas: 250 } }));
  t.equal(stepsOf(await planOf(world), 'create').length, 251);
});

t.test('a selector means the same after it has been written and read', async (t) => {
  const [key, value] = [fc.constantFrom('a', 'in', 'x.io/b'), fc.constantFrom('', '1', 'in')];
  const expression = fc.oneof(
    fc.record({
      key,
      operator: fc.constantFrom('In', 'NotIn'),
      values: fc.array(value, { minLength: 1, maxLength: 3 }),
    }),
    fc.record({ key, operator: fc.constantFrom('Exists', 'DoesNotExist') }),
  );
  holds(
    t,
    [fc.array(expression, { maxLength: 3 }), fc.dictionary(key, value)],
    (matchExpressions, labels) =>
      selects(parseSelector(formatSelector({ matchExpressions })), labels) === selects({ matchExpressions }, labels),
    500,
  );
});
