import { minute, second } from '../../../kube/kinds/duration.ts';
import type { ClassRequest, CreateRequest } from '../../../providers/driver.ts';
import { DriverError } from '../../../providers/errors.ts';
import type { Dice } from '../world/dice.ts';
import { leaseMs } from '../world/pool.ts';
import { errorFor, type Failure, type Moment, type Request } from '../world/wire.ts';
import type { World } from '../world.ts';

/** What a fault may use. Everything that it sets up ends with the storm. */
export interface Storm {
  readonly world: World;
  readonly dice: Dice;
  readonly endsAt: number;
  /** Counts the fault as fired, and notes it in the trace. */
  fired(text?: string, request?: Request): void;
}

const forever = Number.POSITIVE_INFINITY;
const isOver = ({ world, endsAt }: Storm): boolean => world.now() >= endsAt;
const describe = ({ verb, kind, name = '' }: Request): string => `${verb} ${kind} ${name}`.trim();

const makesOrDestroys = ({ verb, kind }: Request): boolean =>
  /^(create|delete)$/.test(verb) && /^(Machine|Node)/.test(kind);

/** Writes matter more than reads, and those that make or destroy something most. */
function weightOf(request: Request): number {
  if (!request.isWrite) return 0.15;
  if (request.system === 'redis') return 0.2;
  return request.system === 'cloud' || makesOrDestroys(request) ? 5 : 1;
}

/** Strikes single requests. */
function strike(storm: Storm, moment: Moment, what: string, act: (request: Request) => void): void {
  const { world, dice } = storm;
  const rate = dice.pick([0.01, 0.03, 0.06]);
  const isStruck = (request: Request): boolean => !isOver(storm) && dice.chance(rate * weightOf(request));
  const hit = (request: Request): void => {
    storm.fired(`${what} ${describe(request)}`, request);
    act(request);
  };
  world.wire.trap(moment, isStruck, hit, forever);
}

/** Strikes a few times: half of them at any time, half in the middle of some pass. */
function sometimes(storm: Storm, act: () => void): void {
  const { world, dice, endsAt } = storm;
  for (let count = dice.between(1, 3); count > 0; count--) {
    const amidWork = (request: Request): boolean => request.isWrite && !isOver(storm) && dice.chance(0.1);
    world.clock.at(dice.between(world.now(), endsAt), dice.chance(0.5) ? act : () => world.after(amidWork, act));
  }
}

function outage(storm: Storm, systems: readonly string[]): void {
  const { world, dice } = storm;
  sometimes(storm, () => {
    const system = dice.pick(systems);
    const length = Math.min(dice.pick([5 * second, 45 * second, 4 * minute]), storm.endsAt - world.now());
    storm.fired(`${system} is down for ${length / second} s`);
    const trap = world.fail({ system }, { status: dice.pick([0, 503]), times: forever });
    world.clock.after(length, trap.remove);
  });
}

function failWith(request: Request, failure: Failure): never {
  throw errorFor(request, failure);
}

function misdeliver(storm: Storm, rate: number, change: (delays: readonly number[]) => number[]): void {
  const { world, dice } = storm;
  const usual = world.deliveries;
  world.deliveries = (event) => {
    if (isOver(storm) || !dice.chance(rate)) return usual(event);
    storm.fired();
    return change(usual(event));
  };
}

export const faults = {
  'crash before an effect': (storm) => strike(storm, 'before', 'dies before', ({ worker }) => worker.kill()),
  'crash after an effect': (storm) => strike(storm, 'after', 'dies after', ({ worker }) => worker.kill()),

  'refused request': (storm) =>
    strike(storm, 'before', 'is refused', (request) => {
      const code = storm.dice.pick(['Unavailable', 'Internal', 'ResourceExhausted', 'DeadlineExceeded']);
      const status = storm.dice.pick([0, 403, 429, 500, 503]);
      // Clouds do quote what they were sent.
      const quoting = `injected failure: the key ${(request.body as ClassRequest | undefined)?.secret?.credential} is refused`;
      failWith(request, request.system === 'cloud' ? { error: new DriverError(code, quoting) } : { status });
    }),

  'lost reply': (storm) =>
    strike(storm, 'after', 'gets no reply to', (request) => failWith(request, { status: storm.dice.pick([0, 504]) })),

  /** As from a proxy or a webhook, while the pod is still there. */
  'eviction that answers 404'(storm) {
    const isStruck = ({ verb }: Request): boolean => verb === 'evict' && !isOver(storm) && storm.dice.chance(0.5);
    const refuse = (request: Request): never => {
      storm.fired(`is told 404 for ${describe(request)}`, request);
      return failWith(request, { status: 404 });
    };
    storm.world.before(isStruck, refuse, forever);
  },

  'create that goes on after its error'(storm) {
    storm.world.cloud.always('create', (request: CreateRequest, usual) => {
      if (isOver(storm) || !storm.dice.chance(0.3)) return usual();
      storm.fired(`the connection drops while the VM of ${request.machine.metadata.name} is being made`);
      usual().catch(() => undefined);
      throw new DriverError('Unavailable', 'injected failure: connection reset');
    });
  },

  'short freeze': (storm) =>
    strike(storm, storm.dice.pick(['before', 'after']), 'stalls at', ({ worker }) =>
      worker.freeze(storm.dice.between(100, leaseMs)),
    ),

  'lost lock'(storm) {
    const freeze = ({ worker }: Request): void =>
      worker.freeze(leaseMs + storm.dice.pick([second, 20 * second, 100 * second]));
    const moment = storm.dice.pick(['before', 'after']);
    strike(storm, moment, `freezes past its lease ${moment}`, freeze);
    // These do the most harm when they come late, and there are few of them.
    const isDecisive = (request: Request): boolean =>
      makesOrDestroys(request) && !isOver(storm) && storm.dice.chance(0.2);
    const hold = (request: Request): void => {
      storm.fired(`freezes past its lease before ${describe(request)}`, request);
      freeze(request);
    };
    storm.world.before(isDecisive, hold, forever);
  },

  /** It outlasts the storm. */
  'clock skew'(storm) {
    storm.world.clockSkew = () => {
      const skewMs = storm.dice.pick([25 * minute, -25 * minute, 45_300, -45_300, 0]);
      if (skewMs !== 0) storm.fired(`a worker starts whose clock is ${skewMs / second} s ahead`);
      return skewMs;
    };
  },

  'dropped event': (storm) => misdeliver(storm, storm.dice.pick([0.1, 0.5, 1]), () => []),
  'late or repeated event': (storm) =>
    misdeliver(storm, 0.2, (delays) => [...delays.slice(storm.dice.between(0, 1)), storm.dice.between(1, minute)]),

  'emptied Redis': (storm) =>
    sometimes(storm, () => {
      storm.fired();
      storm.world.flushRedis();
    }),

  'API outage': (storm) => outage(storm, [...storm.world.servers.keys()]),
  'cloud outage': (storm) => outage(storm, ['cloud']),
  'Redis outage': (storm) => outage(storm, ['redis']),
} satisfies Record<string, (storm: Storm) => void>;

/** The lag is the cloud's own, and lasts beyond the storm. It counts when it hides a VM from a worker. */
export function countReadLag({ world, fired }: Storm): void {
  const count = ({ namespace = '', name = '' }: Request): void => {
    if (world.cloud.ledger.ofMachine(namespace, name).some(({ visibleAt }) => visibleAt > world.now())) fired();
  };
  world.before({ system: 'cloud', verb: 'status' }, count, forever);
}
