/** Finds out whether a namespace is ours to work in. */
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { listConsentInputs, readConsentInputs } from '../../kube/client/consent-inputs.ts';
import { Namespaces } from '../../kube/kinds/resources.ts';
import { type Consent, type ConsentInputs, consentOf, unknownConsent } from '../../kube/rules/consent.ts';
import type { Connections, Services } from './services.ts';
import { SharedRead, tick } from './shared-read.ts';

export interface ConsentReading {
  readonly consent: Consent;
  /** Undefined while the state is unknown. */
  readonly inputs?: ConsentInputs | undefined;
}

export type ConsentNeeds = Pick<Services, 'settings' | 'clock' | 'sleep' | 'isPaused' | 'assumeConsent'> & {
  readonly connections: Pick<Connections, 'control'>;
};

const namespacesAtOnce = 8;

export class ConsentReader {
  readonly #services: ConsentNeeds;
  readonly #reads: LRUCache<string, SharedRead<ConsentReading>>;

  constructor(services: ConsentNeeds) {
    this.#services = services;
    this.#reads = new LRUCache({
      max: 1000,
      memoMethod: (namespace) => new SharedRead(() => this.#read(namespace), services),
    });
  }

  /** At most two seconds old, and read after the tick. A read that fails gives the state `unknown`. */
  of(namespace: string, after?: number): Promise<ConsentReading> {
    return this.#reads.memo(namespace).get(after);
  }

  /** A read waits a moment for the passes that run inside this, so that they can share it. */
  during<T>(namespace: string, pass: () => Promise<T>): Promise<T> {
    return this.#reads.memo(namespace).during(pass);
  }

  /** As `of`. But a refusal is read anew, since the namespace may have become active just now. */
  async activeOrFresh(namespace: string, after?: number): Promise<ConsentReading> {
    const asked = tick();
    const reading = await this.of(namespace, after);
    return reading.consent.state === 'active' ? reading : this.of(namespace, asked);
  }

  /** Of every served namespace, read now. It throws only if it cannot tell which those are. */
  async ofAll(): Promise<Map<string, ConsentReading>> {
    const { settings, connections } = this.#services;
    const listed =
      settings.namespaces?.length === 1
        ? undefined
        : await listConsentInputs(connections.control, settings).catch(() => undefined);
    const names =
      settings.namespaces ??
      listed?.keys() ??
      (await connections.control.list(Namespaces, { metadataOnly: true })).map(({ metadata }) => metadata.name);
    const read = async (name: string): Promise<[string, ConsentReading]> => [
      name,
      await this.#read(name, listed?.get(name)),
    ];
    const readings = await pMap(names, read, { concurrency: namespacesAtOnce });
    return new Map(readings.filter(([, { consent }]) => consent.cause !== 'not-opted-in'));
  }

  async #read(name: string, listed?: ConsentInputs): Promise<ConsentReading> {
    const { clock, assumeConsent } = this.#services;
    const reading = await this.#readAsItIs(name, listed);
    if (!assumeConsent) return reading;
    // Without inputs there is nothing to record.
    const assumed = { ...consentOf({ name, leases: [] }, { takeOverDelay: 0 }, 0), since: clock.now() };
    return { consent: reading.consent.state === 'active' ? reading.consent : assumed };
  }

  async #readAsItIs(name: string, listed?: ConsentInputs): Promise<ConsentReading> {
    const { settings, clock, connections, isPaused } = this.#services;
    try {
      const read = listed ?? (await readConsentInputs(connections.control, name, settings));
      const inputs = { ...read, isPausedInRedis: await isPaused?.(name) };
      return { inputs, consent: consentOf(inputs, settings, clock.now()) };
    } catch (error) {
      return { consent: unknownConsent(name, error) };
    }
  }
}
