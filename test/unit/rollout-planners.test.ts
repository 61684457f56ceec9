import fc from 'fast-check';
import t from 'tap';
import { nodesToSelect, planInPlaceSizes } from '../../functions/machine-deployment/plan-in-place.ts';
import { planRecreateStep, planRollingStep } from '../../functions/machine-deployment/plan-rollout.ts';
import { planScaling } from '../../functions/machine-deployment/plan-scaling.ts';
import { budgetOf, sum } from '../../kube/rules/replication.ts';
import { holds } from '../support/properties.ts';

const deploymentWith = (replicas, type, maxSurge, maxUnavailable, orchestrationType) => {
  const limits = { maxSurge, maxUnavailable, orchestrationType };
  return { spec: { replicas, strategy: { type, rollingUpdate: limits, inPlaceUpdate: limits } } };
};

t.test('budgets round surge up and unavailability down, and never both come to nothing', async (t) => {
  for (const [args, surge, minAvailable] of [
    [[10, 'RollingUpdate', '25%', '25%'], 3, 8],
    [[3, 'RollingUpdate', 0, '10%'], 0, 2],
    [[3, 'RollingUpdate', 1, 0], 1, 3],
    [[2, 'RollingUpdate', 1, 5], 1, 0],
    [[0, 'RollingUpdate', '50%', 0], 0, 0],
    [[4, 'Recreate', 2, 2], 0, 4],
    [[4, 'InPlaceUpdate', 2, 1, 'Auto'], 2, 3],
    [[4, 'InPlaceUpdate', 2, 0, 'Manual'], 0, 3],
  ]) {
    t.same(budgetOf(deploymentWith(...args)), { replicas: args[0], surge, minAvailable }, args.join());
  }
});

/** Sets are oldest first and the last is new. Each is a size, or overrides for a set that is full and available. */
function standing(replicas, surge, unavailable, sets, strategy = 'RollingUpdate') {
  const shares = sets.map((set, index) => {
    const { size, ...rest } = typeof set === 'number' ? { size: set } : set;
    const isNew = index === sets.length - 1;
    return {
      name: `s${index}`,
      isNew,
      size,
      population: size,
      available: size,
      reported: true,
      sizedFor: 7,
      sizedForWithSurge: 9,
      ...rest,
    };
  });
  return { replicas, surge, minAvailable: Math.max(0, replicas - unavailable), strategy, sets: shares };
}
const after = (state, sizes) => sizes && state.sets.map(({ name, size }) => sizes.get(name) ?? size);

t.test('a change of replicas is shared among the sets', async (t) => {
  for (const [name, state, expected, paused = false] of [
    ['nothing changed', standing(7, 2, 0, [5, 3, 1]), undefined],
    ['down, in proportion', standing(3, 2, 0, [5, 3, 1]), [2, 2, 1]],
    ['up, into the new set', standing(10, 2, 0, [5, 3, 1]), [5, 3, 4]],
    ['up, but not past the replicas', standing(8, 5, 0, [1, 7]), [1, 8]],
    ['up, with the new set inactive', standing(10, 2, 0, [5, 3, 0]), [5, 3, 0]],
    ['to zero', standing(0, 2, 0, [5, 3, 1]), [0, 0, 0]],
    ['the older set first among equals', standing(5, 2, 0, [4, 4]), [3, 4]],
    [
      'by population without the annotation',
      standing(
        2,
        2,
        0,
        [6, 2].map((size) => ({ size, sizedForWithSurge: undefined })),
      ),
      [3, 1],
    ],
    ['one active set, though old', standing(9, 2, 0, [7, 0]), [9, 0]],
    ['no active set', standing(4, 2, 0, [0, 0]), [0, 4]],
    ['no active set, but old machines draining', standing(4, 2, 0, [{ size: 0, population: 1 }, 0]), undefined],
    ['a saturated new set', standing(5, 2, 0, [2, { size: 5, sizedFor: 5 }]), [0, 5]],
    ['another strategy', standing(3, 0, 1, [5, 2], 'InPlaceUpdate'), [5, 2]],
    ['no new set', standing(3, 2, 0, [{ size: 7, isNew: false }]), undefined],
    ['no new set, paused', standing(3, 2, 0, [0, { size: 0, isNew: false }]), [0, 3], true],
  ]) {
    t.same(after(state, planScaling(state, paused)), expected, name);
  }
});

t.test('a rolling step spends only what the sets have reported', async (t) => {
  for (const [name, sets, expected] of [
    ['the first step', [10, 0], [8, 3]],
    [
      'draining machines use up surge',
      [
        { size: 8, population: 10 },
        { size: 3, available: 0 },
      ],
      [8, 3],
    ],
    ['machines yet to be made use up surge', [8, { size: 5, population: 0, available: 0 }], [8, 5]],
    [
      'surplus machines are not spent twice',
      [
        { size: 6, population: 10, available: 10 },
        { size: 3, available: 2 },
      ],
      [6, 3],
    ],
    ['unavailable machines go first', [5, { size: 5, available: 3 }, { size: 3, available: 0 }], [5, 3, 3]],
    ['then the oldest set', [2, 8, 3], [0, 5, 3]],
    ['a set has not reported', [{ size: 10, reported: false }, 0], [10, 0]],
    ['a new set that is too large', [1, 12], [0, 10]],
  ]) {
    const state = standing(10, 3, 2, sets);
    t.same(after(state, planRollingStep(state)), expected, name);
  }
});

t.test('an in-place update resizes only what no move will', async (t) => {
  for (const [name, surge, unavailable, sets, expected] of [
    ['under way', 0, 1, [3, 1], [3, 1]],
    ['short of machines', 0, 1, [2, 1], [2, 2]],
    ['no old machines', 0, 1, [0, 1], [0, 4]],
    ['too large', 0, 1, [1, 6], [1, 4]],
    ['made redundant by surge', 1, 0, [1, 4], [0, 4]],
    ['but the surge is not available yet', 1, 0, [1, { size: 4, available: 3 }], [1, 4]],
    ['a reused set gets its surge', 1, 0, [4, 0], [4, 1]],
  ]) {
    const state = standing(4, surge, unavailable, sets, 'InPlaceUpdate');
    t.same(after(state, planInPlaceSizes(state)), expected, name);
  }
});

t.test('Nodes are selected within the budget, and no more than the new set lacks', async (t) => {
  for (const [surge, unavailable, sets, busy, expected] of [
    [0, 2, [6, 0], 0, 2],
    [0, 2, [6, 0], 1, 1],
    [0, 2, [4, { size: 2, available: 0 }], 0, 0],
    [0, 2, [{ size: 6, available: 5 }, 0], 0, 1],
    [3, 3, [5, 4], 1, 1],
    [0, 2, [{ size: 6, reported: false }, 0], 0, 0],
  ]) {
    t.equal(nodesToSelect(standing(6, surge, unavailable, sets, 'InPlaceUpdate'), busy), expected);
  }
});

/**
 * A deployment whose sets lag behind it. A set acts on its size and reports only when it gets a pass, and machines
 * join, fail and finish draining in their own time.
 */
class Model {
  sets = [];
  template = 0;

  constructor(type, maxSurge, maxUnavailable, replicas) {
    Object.assign(this, { type, maxSurge, maxUnavailable, replicas });
    this.settle();
  }

  get standing() {
    const budget = budgetOf(deploymentWith(this.replicas, this.type, this.maxSurge, this.maxUnavailable));
    const sets = this.sets.map((set) => ({ ...set, isNew: set.name === `t${this.template}` }));
    return { ...budget, strategy: this.type, sets };
  }

  /** What exists or will once every set has acted, and what will then still be available. */
  get outlook() {
    return {
      machines: sum(this.sets, (set) => Math.max(set.size, set.joining + set.running + set.draining)),
      available: sum(this.sets, (set) => Math.min(set.size, set.running)),
      knownAvailable: sum(this.sets, (set) => Math.min(set.size, set.running, set.available)),
    };
  }

  deploymentPass() {
    const name = `t${this.template}`;
    const blank = { size: 0, population: 0, available: 0, reported: true, joining: 0, running: 0, draining: 0 };
    if (!this.sets.some((set) => set.name === name)) this.sets.push({ name, ...blank });
    const { standing, outlook: before } = this;
    const scaling = planScaling(standing, false);
    const sizes = scaling ?? (this.type === 'Recreate' ? planRecreateStep : planRollingStep)(standing);
    const grows = this.sets.some((set) => sizes.get(set.name) > set.size);
    for (const set of this.sets.filter((each) => sizes.has(each.name))) {
      const size = sizes.get(set.name);
      Object.assign(set, {
        size,
        reported: set.reported && size === set.size,
        sizedFor: this.replicas,
        sizedForWithSurge: this.replicas + standing.surge,
      });
    }
    return { standing, before, grows, scaled: scaling !== undefined };
  }

  setPass(set) {
    set.joining += Math.max(0, set.size - set.joining - set.running);
    for (const state of ['joining', 'running']) this.move(set, state, 'draining', set.joining + set.running - set.size);
    Object.assign(set, {
      population: set.joining + set.running + set.draining,
      available: set.running,
      reported: true,
    });
  }

  move(set, from, to, count) {
    const moved = Math.max(0, Math.min(count, set[from]));
    set[from] -= moved;
    if (to) set[to] += moved;
  }

  /** The set sees a failure at once here. The promises cannot cover one that nobody has been told of. */
  fail(set) {
    this.move(set, 'running', 'draining', 1);
    this.setPass(set);
  }

  settle(afterPass = () => {}) {
    for (let round = 0; round < 80; round++) {
      afterPass(this.deploymentPass());
      for (const set of this.sets) {
        this.move(set, 'joining', 'running', Infinity);
        this.move(set, 'draining', undefined, Infinity);
        this.setPass(set);
      }
    }
  }
}

const limit = fc.oneof(fc.nat(4), fc.constantFrom('1%', '25%', '50%', '100%'));
const onSet = (kind) => fc.record({ kind: fc.constant(kind), index: fc.nat(3), count: fc.integer({ min: 1, max: 6 }) });
const happening = fc.oneof(
  { weight: 8, arbitrary: fc.constant({ kind: 'deployment' }) },
  { weight: 8, arbitrary: onSet('set') },
  { weight: 4, arbitrary: onSet('join') },
  { weight: 4, arbitrary: onSet('drained') },
  { weight: 1, arbitrary: onSet('fail') },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('edit'), change: fc.record({ replicas: fc.nat(15) }) }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('edit'), change: fc.record({ template: fc.nat(3) }) }) },
);

function checkPass(model, { standing, before, grows, scaled }) {
  const { replicas, surge, minAvailable } = standing;
  const now = model.outlook;
  const check = (holding, promise) => {
    if (!holding) throw new Error(`${promise}: ${JSON.stringify({ standing, before, now, sets: model.sets })}`);
  };
  if (scaled) {
    // Scaling does not wait for machines that are draining, so it answers only for the sizes.
    check(
      model.type === 'Recreate' || sum(model.sets, ({ size }) => size) <= replicas + surge,
      'sizes keep to the surge',
    );
  } else if (model.type === 'Recreate') {
    const old = model.sets.filter(({ name }) => name !== `t${model.template}`);
    check(!grows || sum(old, (set) => set.joining + set.running + set.draining) === 0, 'templates never overlap');
  } else {
    check(!grows || now.machines <= replicas + surge, 'surge holds');
    check(now.available >= Math.min(before.knownAvailable, minAvailable), 'availability holds');
  }
}

for (const type of ['RollingUpdate', 'Recreate']) {
  t.test(`${type} keeps its promises through edits, failures and lag, and then ends`, async (t) => {
    const inputs = [
      limit,
      limit,
      fc.integer({ min: 1, max: 15 }),
      fc.array(happening, { minLength: 20, maxLength: 120 }),
    ];
    holds(
      t,
      inputs,
      (maxSurge, maxUnavailable, replicas, happenings) => {
        const model = new Model(type, maxSurge, maxUnavailable, replicas);
        model.template = 1;
        for (const { kind, index, count, change } of happenings) {
          const set = model.sets[index % model.sets.length];
          if (kind === 'deployment') checkPass(model, model.deploymentPass());
          else if (kind === 'set') model.setPass(set);
          else if (kind === 'join') model.move(set, 'joining', 'running', count);
          else if (kind === 'drained') model.move(set, 'draining', undefined, count);
          else if (kind === 'fail') model.fail(set);
          else Object.assign(model, change);
        }
        model.settle((pass) => checkPass(model, pass));
        return model.standing.sets.every(({ isNew, size, population, running }) =>
          [size, population, running].every((count) => count === (isNew ? model.replicas : 0)),
        );
      },
      1000,
    );
  });
}
