/** Every write and every cloud call that changes something passes through a gate, which stops it without consent. */
import { modify } from '../../kube/client/modify.ts';
import { Namespaces } from '../../kube/kinds/resources.ts';
import type { Consent } from '../../kube/rules/consent.ts';
import { recordConsent } from '../../kube/rules/consent-record.ts';
import type { Clusters } from './clusters.ts';
import type { ConsentReading } from './consent-reader.ts';
import type { Services, Target } from './services.ts';
import { SharedRead } from './shared-read.ts';

/** Throws unless the act may go ahead. `after` is given for an act that cannot be undone: the state is read after it. */
export type Gate = (after?: number) => Promise<void>;

/** For hand-over work, which goes on in every state. */
export const openGate: Gate = async () => {};

export class ConsentWithheld extends Error {
  override readonly name = 'ConsentWithheld';
  readonly consent: Consent;

  constructor(namespace: string, consent: Consent) {
    super(`Namespace ${namespace} is left alone. ${consent.message}`);
    this.consent = consent;
  }
}

const recorded = new WeakMap<ConsentReading, Promise<unknown>>();

export function namespaceGate({ connections, clock }: Services, clusters: Clusters, namespace: string): Gate {
  return async (after) => {
    const reading = await clusters.consent.activeOrFresh(namespace, after);
    const { consent, inputs } = reading;
    if (consent.state !== 'active') throw new ConsentWithheld(namespace, consent);
    if (!inputs?.namespace) return;
    // The record comes before our first finalizer or VM. Without it, deleting the Namespace would strand them.
    const writing =
      recorded.get(reading) ??
      modify(connections.control, Namespaces, inputs.namespace, (draft) => recordConsent(draft, 'active', clock.now()));
    recorded.set(reading, writing);
    await writing;
  };
}

/** A Node that no Machine claims could be that of any namespace with this target, so all of them must consent. */
export function targetGate(services: Services, clusters: Clusters, target: Target): Gate {
  async function findRefusal(): Promise<Error | undefined> {
    for (const [namespace, { consent }] of await clusters.consent.ofAll()) {
      if (consent.state === 'active' || !(await clusters.mayShare(namespace, target))) continue;
      return new ConsentWithheld(namespace, consent);
    }
    return undefined;
  }
  const refusals = new SharedRead(() => findRefusal().catch((error: Error) => error), services);
  return async (after) => {
    const refusal = await refusals.get(after);
    if (refusal) throw refusal;
  };
}
