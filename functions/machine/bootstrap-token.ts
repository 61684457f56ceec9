/**
 * The token with which a machine's kubelet joins the target cluster.
 *
 * Three characters of the machine's name decide its id, so machines can share one. The Secret therefore lists its
 * holders, and goes with the last of them.
 */
import type { KubeApi } from '../../kube/client/api.ts';
import { isAlreadyExists, isConflict, KubeError } from '../../kube/client/errors.ts';
import type { Secret } from '../../kube/kinds/core.ts';
import { second } from '../../kube/kinds/duration.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import { Secrets } from '../../kube/kinds/resources.ts';
import { formatTime, parseTime } from '../../kube/kinds/time.ts';
import { OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { annotationOf, setAnnotation } from '../../kube/rules/metadata.ts';
import type { Pass } from '../pass.ts';
import { creationDeadline, creationTimeout } from './timeouts.ts';

export interface BootstrapToken {
  readonly id: string;
  readonly secret: string;
  /** Kept on the Machine, it lets the Secret be deleted unread. Absent when others hold the token too. */
  readonly receipt: string | undefined;
}

const type = 'bootstrap.kubernetes.io/token';
const alphabet = 'abcdefghijklmnopqrstuvwxyz0123456789';
const secretLength = 16;
const releaseAttempts = 3;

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

export async function acquireToken(pass: Pass, target: KubeApi, machine: Machine): Promise<BootstrapToken> {
  const likelyThere = annotationOf(machine, OwnAnnotation.createAttempt) !== undefined;
  const found = likelyThere ? await target.get(Secrets, refOf(machine)) : undefined;
  const stored = found ? await share(pass, target, machine, found) : await issue(pass, target, machine);
  const { uid, resourceVersion } = stored.metadata;
  return {
    id: tokenIdOf(machine.metadata.name),
    secret: read(stored, 'token-secret'),
    receipt: otherHolders(stored, machine).length === 0 ? `${uid}/${resourceVersion}` : undefined,
  };
}

async function issue(pass: Pass, target: KubeApi, machine: Machine): Promise<Secret> {
  const metadata = { ...refOf(machine), annotations: { [OwnAnnotation.tokenHolders]: holderName(machine) } };
  try {
    return await target.create(Secrets, { metadata, type, data: freshData(pass, machine) });
  } catch (error) {
    const existing = isAlreadyExists(error) ? await target.get(Secrets, metadata) : undefined;
    if (!existing) throw error;
    return share(pass, target, machine, existing);
  }
}

/** Adds the machine to the holders, and makes the token last until its deadline. */
async function share(pass: Pass, target: KubeApi, machine: Machine, stored: Secret): Promise<Secret> {
  const expiry = parseTime(read(stored, 'expiration')) ?? Number.POSITIVE_INFINITY;
  const usable = expiry > pass.clock.now() && read(stored, 'token-secret') !== '';
  const lasts = expiry >= creationDeadline(machine, pass.settings) - second;
  if (usable && lasts && isListed(stored, machine)) return stored;

  // An expired secret is not brought back to life: it sits in the user data of a VM that should not join any more.
  const draft = structuredClone(stored);
  const fresh = freshData(pass, machine);
  if (!usable) draft.data = fresh;
  else if (!lasts) draft.data = { ...draft.data, expiration: fresh.expiration ?? '' };
  return rewrite(target, draft, [...(usable ? otherHolders(stored, machine) : []), holderName(machine)]);
}

async function rewrite(target: KubeApi, secret: Secret, holders: readonly string[]): Promise<Secret> {
  setAnnotation(secret, OwnAnnotation.tokenHolders, holders.join(','));
  try {
    return await target.update(Secrets, secret);
  } catch (error) {
    // The role that upstream runs with may create and delete tokens, but not update them.
    if (!(error instanceof KubeError && error.status === 403)) throw error;
    const { name, namespace, labels, annotations } = secret.metadata;
    await target.delete(Secrets, secret, { ifUnchanged: true });
    return target.create(Secrets, { metadata: { name, namespace, labels, annotations }, type, data: secret.data });
  }
}

/** A token that cannot be deleted expires by itself, so that never holds a machine up. */
export async function releaseToken(pass: Pass, target: KubeApi, machine: Machine): Promise<void> {
  for (let attempt = 1; attempt <= releaseAttempts; attempt++) {
    try {
      const secret = (attempt === 1 && fromReceipt(machine)) || (await target.get(Secrets, refOf(machine)));
      if (!secret) return;
      const others = otherHolders(secret, machine);
      if (others.length === 0) await target.delete(Secrets, secret, { ifUnchanged: true });
      else if (isListed(secret, machine)) await rewrite(target, secret, others);
      return;
    } catch (error) {
      if (!(error instanceof KubeError)) throw error;
      if (isConflict(error) && attempt < releaseAttempts) continue;
      pass.log.warn({ cause: error.message }, 'bootstrap token is left to expire');
      return;
    }
  }
}

function isListed(secret: Secret, machine: Machine): boolean {
  return annotationOf(secret, OwnAnnotation.tokenHolders)?.split(',').includes(holderName(machine)) ?? false;
}

/** Enough of the Secret for a conditional delete, which fails if another holder has come since. */
function fromReceipt(machine: Machine): Secret | undefined {
  const [uid, resourceVersion] = annotationOf(machine, OwnAnnotation.tokenReceipt)?.split('/') ?? [];
  if (!uid || !resourceVersion) return undefined;
  const { apiVersion, kind } = Secrets;
  return { apiVersion, kind, metadata: { ...refOf(machine), uid, resourceVersion, creationTimestamp: '' } };
}
