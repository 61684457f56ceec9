/**
 * The token with which a machine's kubelet joins the target cluster.
 *
 * Three characters of the machine's name decide its id, so machines can share one. The Secret therefore lists its
 * holders, and goes with the last of them.
 */

import type { KubeApi } from '../../../kube/client/api.ts';
import { isAlreadyExists, isConflict, isNotFound, KubeError } from '../../../kube/client/errors.ts';
import type { Secret } from '../../../kube/kinds/core.ts';
import { second } from '../../../kube/kinds/duration.ts';
import type { Machine } from '../../../kube/kinds/machine.ts';
import { Secrets } from '../../../kube/kinds/resources.ts';
import { formatTime, parseTime } from '../../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';
import { hasOwnAttempt } from '../../../kube/rules/create-attempt.ts';
import { annotationOf, setAnnotation } from '../../../kube/rules/metadata.ts';
import type { Pass } from '../../runtime/pass.ts';
import type { MachineScope } from '../scope.ts';
import { creationDeadline, creationTimeout } from '../timeouts.ts';

export interface BootstrapToken {
  readonly id: string;
  readonly secret: string;
  /** Kept on the Machine, it lets the Secret be deleted unread. Absent when others hold the token too. */
  readonly receipt: string | undefined;
}

const type = 'bootstrap.kubernetes.io/token';
const alphabet = 'abcdefghijklmnopqrstuvwxyz0123456789';
const secretLength = 16;
const attempts = 8;

export function tokenIdOf(machineName: string): string {
  return Buffer.from(machineName.padStart(5, '0').slice(-5, -2)).toString('hex');
}

function refOf({ metadata }: Machine): { namespace: string; name: string } {
  return { namespace: 'kube-system', name: `bootstrap-token-${tokenIdOf(metadata.name)}` };
}

const encode = (text: string): string => Buffer.from(text).toString('base64');
const read = (secret: Secret, key: string): string => Buffer.from(secret.data?.[key] ?? '', 'base64').toString();
const holderName = ({ metadata }: Machine): string => `${metadata.namespace}/${metadata.name}`;

/** A token that upstream made names its machine in the description. */
function otherHolders(secret: Secret, machine: Machine): string[] {
  const described = /"(.+)"/.exec(read(secret, 'description'))?.[1];
  const holders =
    annotationOf(secret, OwnAnnotation.tokenHolders)?.split(',') ??
    (described ? [`${machine.metadata.namespace}/${described}`] : []);
  return holders.filter((holder) => holder !== holderName(machine));
}

function freshData({ settings, random, clock }: Pass, machine: Machine): Record<string, string> {
  const letters = Array.from({ length: secretLength }, () => alphabet[Math.floor(random.fraction() * alphabet.length)]);
  return {
    'token-id': encode(tokenIdOf(machine.metadata.name)),
    'token-secret': encode(letters.join('')),
    expiration: encode(formatTime(clock.now() + creationTimeout(machine, settings))),
    'usage-bootstrap-authentication': encode('true'),
    'usage-bootstrap-signing': encode('true'),
    'auth-extra-groups': encode(settings.bootstrapTokenAuthExtraGroups),
    description: encode(`Lets the machine "${machine.metadata.name}" join the cluster.`),
  };
}

/** Whether another holder got in between, so that a fresh look will do. */
export function isRace(error: unknown): boolean {
  return isConflict(error) || isNotFound(error) || isAlreadyExists(error);
}

/** Machines that are numbered in a row all share one token, and all come for it at once. */
async function despiteRaces<T>(act: (isFirst: boolean) => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await act(attempt === 1);
    } catch (error) {
      if (!isRace(error) || attempt === attempts) throw error;
    }
  }
}

export async function acquireToken(pass: Pass, target: KubeApi, machine: Machine): Promise<BootstrapToken> {
  const stored = await despiteRaces(async (isFirst) => {
    const likelyNew = isFirst && annotationOf(machine, OwnAnnotation.createAttempt) === undefined;
    const found = likelyNew ? undefined : await target.get(Secrets, refOf(machine));
    if (found && isUsable(found, pass.clock.now())) return share(pass, target, machine, found);
    if (found) await target.delete(Secrets, found, { ifUnchanged: true });
    const metadata = { ...refOf(machine), annotations: { [OwnAnnotation.tokenHolders]: holderName(machine) } };
    return target.create(Secrets, { metadata, type, data: freshData(pass, machine) });
  });
  const { uid, resourceVersion } = stored.metadata;
  return {
    id: tokenIdOf(machine.metadata.name),
    secret: read(stored, 'token-secret'),
    receipt:
      annotationOf(stored, OwnAnnotation.tokenHolders) === holderName(machine)
        ? `${uid}/${resourceVersion}`
        : undefined,
  };
}

function expiryOf(secret: Secret): number {
  return parseTime(read(secret, 'expiration')) ?? Number.POSITIVE_INFINITY;
}

/** An expired secret is not brought back to life: it sits in the user data of a VM that should not join any more. */
function isUsable(secret: Secret, now: number): boolean {
  return expiryOf(secret) > now && read(secret, 'token-secret') !== '';
}

/** Adds the machine to the holders, and makes the token last until its deadline. */
async function share(pass: Pass, target: KubeApi, machine: Machine, stored: Secret): Promise<Secret> {
  const deadline = creationDeadline(machine, pass.settings, pass.cluster.activeSince);
  const lasts = expiryOf(stored) >= deadline - second;
  if (lasts && isListed(stored, machine)) return stored;

  const draft = withHolders(stored, [...otherHolders(stored, machine), holderName(machine)]);
  if (!lasts) draft.data = { ...draft.data, expiration: encode(formatTime(deadline)) };
  try {
    return await target.update(Secrets, draft);
  } catch (error) {
    if (!(error instanceof KubeError && error.status === 403)) throw error;
    // Upstream's role may not update tokens. Deleting this one to make it anew could cost its holders their secret.
    pass.log.warn(
      { token: stored.metadata.name },
      'a shared bootstrap token may not be updated, and is left to expire',
    );
    await pass.notes.set(unlistedNote(pass, machine), '1', creationTimeout(machine, pass.settings));
    return stored;
  }
}

/** Says that the token has holders whom it does not list. */
function unlistedNote({ cluster }: Pass, { metadata }: Machine): string {
  return `unlisted-holders/${cluster.target?.id}/${tokenIdOf(metadata.name)}`;
}

function withHolders(secret: Secret, holders: readonly string[]): Secret {
  const draft = structuredClone(secret);
  setAnnotation(draft, OwnAnnotation.tokenHolders, holders.join(','));
  return draft;
}

/** A token that the API server will not let go of expires by itself, so that never holds a machine up. */
export async function releaseToken({ pass, target, machine }: MachineScope): Promise<void> {
  if (!target || (await pass.notes.get(unlistedNote(pass, machine)))) return;
  try {
    await despiteRaces(async (isFirst) => {
      const secret = (isFirst && fromReceipt(machine)) || (await target.get(Secrets, refOf(machine)));
      if (!secret) return;
      const others = otherHolders(secret, machine);
      if (others.length === 0) await target.delete(Secrets, secret, { ifUnchanged: true });
      else if (isListed(secret, machine)) await target.update(Secrets, withHolders(secret, others));
    });
  } catch (error) {
    if (!(error instanceof KubeError) || isRace(error)) throw error;
    pass.log.warn({ cause: error.message }, 'bootstrap token is left to expire');
  }
}

function isListed(secret: Secret, machine: Machine): boolean {
  return annotationOf(secret, OwnAnnotation.tokenHolders)?.split(',').includes(holderName(machine)) ?? false;
}

/** Enough of the Secret for a conditional delete, which fails if another holder has come since. */
function fromReceipt(machine: Machine): Secret | undefined {
  const [uid, resourceVersion] = annotationOf(machine, OwnAnnotation.tokenReceipt)?.split('/') ?? [];
  if (!uid || !resourceVersion || !hasOwnAttempt(machine)) return undefined;
  const { apiVersion, kind } = Secrets;
  return { apiVersion, kind, metadata: { ...refOf(machine), uid, resourceVersion, creationTimestamp: '' } };
}
