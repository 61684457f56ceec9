import { second } from '../../../../kube/kinds/duration.ts';
import { Deployments, Leases, Machines, Namespaces } from '../../../../kube/kinds/resources.ts';
import { OwnAnnotation, placeholderLabel, upstreamDeploymentName } from '../../../../kube/kinds/wire-keys.ts';
import type { PassRecord } from '../../world/pool.ts';
import { isAboutConsent, type Request } from '../../world/wire.ts';
import { nameOf, phaseOf } from '../fleet.ts';
import type { Judge } from '../judge.ts';

/** From `at` until the next spell, work is allowed once `allowedFrom` has come. */
interface Spell {
  readonly at: number;
  readonly allowedFrom: number;
}

/** The age that a reading of the state may have, and the time that a request takes. */
const oldestReadingMs = 2.5 * second;
/** An API server tells its time in whole seconds. */
export const clockSlack = 2 * second;

const isFinal = ({ verb, kind }: Request): boolean =>
  verb === 'evict' || (verb === 'delete' && /^(Pod|VolumeAttachment|VM|Node|Machine)$/.test(kind));

/** Nothing is written while the namespace is not active, and timeouts count from when it became so. */
export function judgeConsent(judge: Judge): void {
  const { world, namespace } = judge;
  const spells: Spell[] = [{ at: world.now(), allowedFrom: 0 }];
  /** The end of the last stop that the pool got to know of. One that falls between two polls may pass unseen. */
  let resumedAt = 0;

  world.control.watch(({ object }) => {
    if (!isAboutConsent(object) || (object.metadata.namespace ?? nameOf(object)) !== namespace) return;
    const [previous, allowedFrom] = [spells.at(-1) as Spell, allowedFromOf(judge)];
    if (allowedFrom === previous.allowedFrom) return;
    spells.push({ at: world.now(), allowedFrom });
    const sawIt = ({ key, beganAt, outcome }: PassRecord): boolean =>
      key === `Consent/${namespace}/-` && beganAt > previous.at && outcome?.kind === 'settled';
    if (previous.allowedFrom === Infinity && world.pool.passes.some(sawIt)) resumedAt = world.now();
  });

  const wasActiveSince = (time: number): boolean =>
    spells.some(({ allowedFrom }, index) => {
      const end = spells[index + 1]?.at ?? world.now();
      return end >= time && allowedFrom <= end + clockSlack;
    });

  const check = (request: Request): void => {
    const { key, verb, kind, name, worker, sentAt, passBeganAt } = request;
    // A worker can always stall between its look at the state and its request.
    const decidedAt = worker.stoppedUntil > passBeganAt ? passBeganAt : sentAt;
    if (!wasActiveSince(decidedAt - oldestReadingMs)) {
      judge.object('nothing is written without consent', `${key} sent ${verb} ${kind} ${name}`);
    } else if (isFinal(request) && !wasActiveSince(firstReadOf(judge, request))) {
      judge.object('what cannot be undone needs fresh consent', `${key} sent ${verb} ${kind} ${name}`);
    }
  };
  const needsConsent = (request: Request): boolean =>
    spells.length > 1 &&
    request.isWrite &&
    request.system !== 'redis' &&
    judge.isOurs(request) &&
    !tellsOfState(request);
  world.before(needsConsent, check, Infinity);

  judge.onWrite(Machines, ({ before, after }, { passBeganAt }) => {
    if (!before || !after || phaseOf(before) !== 'Unknown' || phaseOf(after) !== 'Failed') return;
    if (!world.cloud.ledger.has(before.spec?.providerID ?? '')) return;
    const isEarly = world.now() < resumedAt + world.settings.machineHealthTimeout - clockSlack;
    if (isEarly && passBeganAt > resumedAt + oldestReadingMs) {
      judge.object(
        'a stop does not use up a timeout',
        `${nameOf(after)} failed ${world.now() - resumedAt} ms after one`,
      );
    }
  });
}

/** Infinity unless the switches allow work, and otherwise the time until which upstream's Leases hold it back. */
function allowedFromOf({ world: { control, settings }, namespace }: Judge): number {
  const { labels, annotations } = control.peek(Namespaces, { name: namespace })?.metadata ?? {};
  const deployment = control.peek(Deployments, { namespace, name: upstreamDeploymentName });
  const renewals = control.list(Leases, { namespace }).map(({ spec }) => Date.parse(spec?.renewTime ?? ''));
  if (annotations?.[OwnAnnotation.paused] !== undefined) return Infinity;
  if (!deployment) return labels?.['gardener.cloud/role'] === 'shoot' || renewals.length > 0 ? Infinity : 0;
  const isPlaceholder = deployment.spec?.template?.metadata?.labels?.[placeholderLabel.key] === placeholderLabel.value;
  const hasOldPods = (deployment.status?.replicas ?? 0) > (deployment.status?.updatedReplicas ?? 0);
  if (!isPlaceholder || hasOldPods || deployment.spec?.replicas === 0) return Infinity;
  return Math.max(0, ...renewals.map((at) => at + settings.takeOverDelay));
}

function tellsOfState({ kind, key }: Request): boolean {
  return kind === 'Namespace' || (kind === 'Event' && key.startsWith('Consent/'));
}

/** No read that led to an act is earlier than the pass's first look at a Machine. */
function firstReadOf({ world: { requests } }: Judge, { worker, passBeganAt }: Request): number {
  const recent = requests.slice(requests.findLastIndex(({ at }) => at < passBeganAt) + 1);
  const first = recent.find(
    (each) => each.worker === worker && each.passBeganAt === passBeganAt && each.kind === 'Machine',
  );
  return first?.sentAt ?? passBeganAt;
}
