import fc from 'fast-check';
import t from 'tap';
import {
  checkedAgainst,
  nodesToSelect,
  planInPlaceSizes,
} from '../../../functions/machine-deployment/plan-in-place.ts';
import { planRecreateStep, planRollingStep } from '../../../functions/machine-deployment/plan-rollout.ts';
import { planScaling } from '../../../functions/machine-deployment/plan-scaling.ts';
import { budgetOf, sum } from '../../../kube/rules/replication.ts';
import { holds } from '../../support/properties.ts';

const planners = { RollingUpdate: planRollingStep, Recreate: planRecreateStep, InPlaceUpdate: planInPlaceSizes };

/** The states of a machine that holds a slot, in scale-down order. The first two are those of an in-place update. */
const counted = ['updating', 'updated', 'joining', 'running'];
const slotsOf = (set) => sum(counted, (state) => set[state]);
const machinesOf = (set) => slotsOf(set) + set.draining;

/**
 * A deployment whose sets lag behind it. A set acts on its size and reports only when it gets a pass, and machines
 * join, fail, get updated and finish draining in their own time.
 */
class Model {
  sets = [];
  template = 0;

  constructor(type, maxSurge, maxUnavailable, replicas) {
    const limits = { maxSurge, maxUnavailable };
    Object.assign(this, { type, replicas, strategy: { type, rollingUpdate: limits, inPlaceUpdate: limits } });
    this.settle();
  }

  get newSet() {
    return this.sets.find(({ name }) => name === `t${this.template}`);
  }

  get oldSets() {
    return this.sets.filter((set) => set !== this.newSet);
  }

  get state() {
    const budget = budgetOf({ spec: { replicas: this.replicas, strategy: this.strategy } });
    const sets = this.sets.map((set) => ({ ...set, isNew: set === this.newSet }));
    const state = { ...budget, strategy: this.type, sets };
    if (this.type !== 'InPlaceUpdate') return state;
    return checkedAgainst(state, (set) => set.running + (set.isNew ? 0 : Math.min(set.selected, set.updating)));
  }

  /** What exists or will once every set has acted, and what will then still be available. */
  get outlook() {
    return {
      sizes: sum(this.sets, ({ size }) => size),
      undeleted: sum(this.sets, (set) => Math.max(set.size, slotsOf(set))),
      machines: sum(this.sets, (set) => Math.max(set.size, machinesOf(set))),
      available: sum(this.sets, (set) => Math.min(set.size, set.running)),
      knownAvailable: sum(this.sets, (set) => Math.min(set.size, set.running, set.available)),
    };
  }

  deploymentPass() {
    const blank = Object.fromEntries(
      [...counted, 'draining', 'selected', 'size', 'population', 'available'].map((key) => [key, 0]),
    );
    if (!this.newSet) this.sets.push({ name: `t${this.template}`, reported: true, ...blank });
    this.newSet.barred = false;
    const scaling = planScaling(this.state, false);
    const isInPlace = this.type === 'InPlaceUpdate' && !scaling;
    if (isInPlace) this.barOldSets();

    const { state, outlook: before } = this;
    const sizes = scaling ?? planners[this.type](state);
    const grows = this.sets.some((set) => sizes.get(set.name) > set.size);
    for (const set of this.sets.filter(({ name }) => sizes.has(name))) this.resize(set, sizes.get(set.name));
    if (isInPlace && sizes.size === 0) this.moveOrSelect();
    return { state, before, grows, scaled: scaling !== undefined };
  }

  resize(set, size) {
    Object.assign(set, {
      size,
      reported: set.reported && size === set.size,
      sizedFor: this.replicas,
      sizedForWithSurge: this.replicas + this.state.surge,
    });
  }

  barOldSets() {
    for (const set of this.oldSets) {
      set.barred = true;
      if (slotsOf(set) < set.size) this.resize(set, slotsOf(set));
    }
  }

  moveOrSelect() {
    const { newSet, oldSets } = this;
    const from = oldSets.find(({ updated }) => updated > 0);
    if (from && newSet.size < this.replicas) {
      newSet.joining += from.updated;
      this.resize(newSet, newSet.size + Math.max(0, Math.min(from.updated, slotsOf(newSet) - newSet.size)));
      from.updated = 0;
      return this.resize(from, Math.min(from.size, slotsOf(from)));
    }
    const busy = sum(oldSets, (set) => set.updating + set.updated);
    let count = nodesToSelect(this.state, busy);
    for (const set of oldSets) {
      const taken = this.move(set, 'running', 'updating', count);
      // They say `Running` until they are drained, which the set's next pass stands for.
      set.selected += taken;
      count -= taken;
    }
  }

  setPass(set) {
    if (!set.barred) set.joining += Math.max(0, set.size - slotsOf(set));
    for (const state of counted) this.move(set, state, 'draining', slotsOf(set) - set.size);
    Object.assign(set, { population: machinesOf(set), available: set.running, selected: 0, reported: true });
  }

  move(set, from, to, count) {
    const moved = Math.max(0, Math.min(count, set[from]));
    set[from] -= moved;
    if (to) set[to] += moved;
    return moved;
  }

  /** A machine whose set has become new again is not moved; it just goes back to work. */
  finishUpdates(set, count) {
    this.move(set, 'updating', 'updated', count);
    if (set === this.newSet) this.move(set, 'updated', 'joining', Infinity);
  }

  /** The set sees a failure at once here. The promises cannot cover one that nobody has been told of. */
  fail(set) {
    this.move(set, 'running', 'draining', 1);
    this.setPass(set);
  }

  settle(afterPass = () => {}) {
    for (let round = 0, before; round < 80 && before !== JSON.stringify(this.sets); round++) {
      before = JSON.stringify(this.sets);
      afterPass(this.deploymentPass());
      for (const set of this.sets) {
        this.finishUpdates(set, Infinity);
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
  { weight: 3, arbitrary: onSet('updated') },
  { weight: 1, arbitrary: onSet('fail') },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('edit'), change: fc.record({ replicas: fc.nat(15) }) }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('edit'), change: fc.record({ template: fc.nat(3) }) }) },
);

function checkPass(model, { state, before, grows, scaled }) {
  const { replicas, surge, minAvailable } = state;
  const now = model.outlook;
  const check = (holding, promise) => {
    if (!holding) throw new Error(`${promise}: ${JSON.stringify({ state, before, now, sets: model.sets })}`);
  };
  if (scaled) {
    // Scaling does not wait for machines that are draining, so it answers only for the sizes.
    const mayStayLarger = model.type !== 'RollingUpdate' && !grows;
    check(mayStayLarger || now.sizes <= replicas + surge, 'sizes keep to the surge');
    check(!grows || now.undeleted <= Math.max(before.undeleted, replicas + surge), 'and so does growth');
  } else if (model.type === 'Recreate') {
    check(!grows || sum(model.oldSets, machinesOf) === 0, 'templates never overlap');
  } else {
    // An in-place update adds machines only for its surge and to replace lost ones, which does not wait either.
    check(!grows || (model.type === 'RollingUpdate' ? now.machines : now.sizes) <= replicas + surge, 'surge holds');
    check(now.available >= Math.min(before.knownAvailable, minAvailable), 'availability holds');
  }
}

for (const type of Object.keys(planners)) {
  t.test(`${type} keeps its promises through edits, failures and lag, and then ends`, async (t) => {
    const happenings = fc.array(happening, { minLength: 20, maxLength: 120 });
    const property = (maxSurge, maxUnavailable, replicas, happenings) => {
      const model = new Model(type, maxSurge, maxUnavailable, replicas);
      model.template = 1;
      for (const { kind, index, count, change } of happenings) {
        const set = model.sets[index % model.sets.length];
        if (kind === 'deployment') checkPass(model, model.deploymentPass());
        else if (kind === 'set') model.setPass(set);
        else if (kind === 'join') model.move(set, 'joining', 'running', count);
        else if (kind === 'drained') model.move(set, 'draining', undefined, count);
        else if (kind === 'updated') model.finishUpdates(set, count);
        else if (kind === 'fail') model.fail(set);
        else Object.assign(model, change);
      }
      model.settle((pass) => checkPass(model, pass));
      return model.state.sets.every(({ isNew, size, population, running }) =>
        [size, population, running].every((count) => count === (isNew ? model.replicas : 0)),
      );
    };
    holds(t, [limit, limit, fc.integer({ min: 1, max: 15 }), happenings], property, 1000);
  });
}
