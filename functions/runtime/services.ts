import type { KubeApi } from '../../kube/client/api.ts';
import type { NamespacedObject } from '../../kube/kinds/meta.ts';
import type { Drivers } from '../../providers/driver.ts';
import type { Clock, Entries, History, Log, Meter, Notes, Waker } from '../../queue/ports.ts';
import type { ExtensionOptions } from '../extension/scope.ts';
import type { Random } from './pass.ts';
import type { Settings } from './settings.ts';

export interface Target {
  /** Stands for these credentials, and is the scope of their Node keys. */
  readonly id: string;
  /** The URL. Namespaces whose targets have the same one share their Nodes. */
  readonly server: string;
  readonly api: KubeApi;
}

/** The API servers that a host can reach. */
export interface Connections {
  readonly control: KubeApi;
  /** For namespaces without a target Secret. With `none` they run without a target; with undefined they wait. */
  readonly defaultTarget: Target | 'none' | undefined;
  /** Opens a tenant's kubeconfig. Throws, with a message fit for an Event, if it is broken or not allowed. */
  connect(kubeconfig: Buffer, namespace: string, secretVersion?: string): Target;
  /** What was opened for this version of the namespace's Secret, if the host still has it. */
  connected?(namespace: string, secretVersion: string): Target | undefined;
}

/** One round of counting. It is shown every object of the four kinds, and must keep none of them whole. */
export interface Tally {
  add(object: NamespacedObject): void;
  /** `unread` are the served namespaces that could not be listed, of which nothing was added. */
  publish(unread?: readonly string[]): Promise<void>;
}

/** What a host, or the simulation, hands the reconcilers. */
export interface Services {
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly connections: Connections;
  readonly drivers: Drivers;
  readonly waker: Waker;
  readonly notes: Notes;
  readonly entries: Entries;
  readonly history: History;
  readonly meter: Meter;
  /** Begins a count of the fleet, for which each poll of all namespaces lends its lists. */
  readonly beginSnapshot?: () => Tally;
  /** Given under `--gardener`. */
  readonly extension?: ExtensionOptions | undefined;
  /** Whether Redis holds a pause for the namespace, as format 1 stored it. */
  readonly isPaused?: (namespace: string) => Promise<boolean>;
  /** Lets concurrent passes wait a moment for a read that they can share. */
  readonly sleep?: (ms: number) => Promise<void>;
  /** For a dry run, which shows what would happen once a namespace is ours. */
  readonly assumeConsent?: boolean;
}
