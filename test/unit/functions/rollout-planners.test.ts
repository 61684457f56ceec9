import t from 'tap';
import { nodesToSelect, planInPlaceSizes } from '../../../functions/machine-deployment/plan-in-place.ts';
import { planRollingStep } from '../../../functions/machine-deployment/plan-rollout.ts';
import { planScaling } from '../../../functions/machine-deployment/plan-scaling.ts';
import { budgetOf } from '../../../kube/rules/replication.ts';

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
function stateOf(replicas, surge, unavailable, sets, strategy = 'RollingUpdate') {
  const states = sets.map((set, index) => {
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
  return { replicas, surge, minAvailable: Math.max(0, replicas - unavailable), strategy, sets: states };
}
const after = (state, sizes) => sizes && state.sets.map(({ name, size }) => sizes.get(name) ?? size);

t.test('a change of replicas is shared among the sets', async (t) => {
  for (const [name, state, expected, paused = false] of [
    ['nothing changed', stateOf(7, 2, 0, [5, 3, 1]), undefined],
    ['down, in proportion', stateOf(3, 2, 0, [5, 3, 1]), [2, 2, 1]],
    ['up, into the new set', stateOf(10, 2, 0, [5, 3, 1]), [5, 3, 4]],
    ['up, but not past the replicas', stateOf(8, 5, 0, [1, 7]), [1, 8]],
    ['up, while draining machines use the surge', stateOf(10, 2, 0, [{ size: 8, population: 9 }, 1]), [8, 3]],
    ['which never hold back the replicas', stateOf(10, 2, 0, [{ size: 5, population: 11 }, 1]), [5, 5]],
    ['up, once the old set has shrunk', stateOf(10, 2, 0, [{ size: 5, population: 7, reported: false }, 1]), [5, 1]],
    ['even if it is to be empty', stateOf(10, 2, 0, [{ size: 0, population: 3, reported: false }, 7]), [0, 7]],
    ['but not waiting for the growing set', stateOf(10, 2, 0, [5, { size: 3, reported: false }]), [5, 7]],
    ['up, past refused deletes', stateOf(10, 2, 0, [{ size: 5, population: 9, cannotShrink: true }, 1]), [5, 3]],
    ['up, with the new set inactive', stateOf(10, 2, 0, [5, 3, 0]), [5, 3, 0]],
    ['down, from the set whose machines do not work', stateOf(5, 2, 0, [7, { size: 2, available: 0 }]), [5, 2]],
    ['even against the proportions', stateOf(4, 2, 0, [4, { size: 5, available: 0 }]), [4, 2]],
    [
      'but a preserved machine is not one to take',
      stateOf(4, 2, 0, [
        { size: 5, available: 4, expendable: 0 },
        { size: 4, available: 0 },
      ]),
      [5, 1],
    ],
    ['to zero', stateOf(0, 2, 0, [5, 3, 1]), [0, 0, 0]],
    ['the older set first among equals', stateOf(5, 2, 0, [4, 4]), [3, 4]],
    [
      'by population without the annotation',
      stateOf(
        2,
        2,
        0,
        [6, 2].map((size) => ({ size, sizedForWithSurge: undefined })),
      ),
      [3, 1],
    ],
    ['one active set, though old', stateOf(9, 2, 0, [7, 0]), [9, 0]],
    ['no active set', stateOf(4, 2, 0, [0, 0]), [0, 4]],
    ['no active set, but old machines draining', stateOf(4, 2, 0, [{ size: 0, population: 1 }, 0]), undefined],
    ['a saturated new set', stateOf(5, 2, 0, [2, { size: 5, sizedFor: 5 }]), [0, 5]],
    ['another strategy', stateOf(3, 0, 1, [5, 2], 'InPlaceUpdate'), [5, 2]],
    ['no new set', stateOf(3, 2, 0, [{ size: 7, isNew: false }]), undefined],
    ['no new set, paused', stateOf(3, 2, 0, [0, { size: 0, isNew: false }]), [0, 3], true],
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
    const state = stateOf(10, 3, 2, sets);
    t.same(after(state, planRollingStep(state)), expected, name);
  }
});

t.test('an in-place update resizes only what no move will', async (t) => {
  for (const [name, surge, unavailable, sets, expected] of [
    ['under way', 0, 1, [3, 1], [3, 1]],
    ['short of machines', 0, 1, [2, 1], [2, 2]],
    ['no old machines', 0, 1, [0, 1], [0, 4]],
    ['old machines are draining', 0, 1, [{ size: 0, population: 2 }, 1], [0, 4]],
    ['old machines cannot be deleted', 0, 1, [{ size: 0, population: 2, cannotShrink: true }, 1], [0, 2]],
    ['too large', 0, 1, [1, 6], [1, 4]],
    ['made redundant by surge', 1, 0, [1, 4], [0, 4]],
    ['but the surge is not available yet', 1, 0, [1, { size: 4, available: 3 }], [1, 4]],
    ['a reused set gets its surge', 1, 0, [4, 0], [4, 1]],
  ]) {
    const state = stateOf(4, surge, unavailable, sets, 'InPlaceUpdate');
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
    t.equal(nodesToSelect(stateOf(6, surge, unavailable, sets, 'InPlaceUpdate'), busy), expected);
  }
});
