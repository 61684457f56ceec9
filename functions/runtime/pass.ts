import type { KubeApi, Query } from '../../kube/client/api.ts';
import type { Node } from '../../kube/kinds/core.ts';
import type { Machine } from '../../kube/kinds/machine.ts';
import type { KubeObject, NamespacedObject, Ref } from '../../kube/kinds/meta.ts';
import type { Resource } from '../../kube/kinds/resources.ts';
import type { Key } from '../../kube/rules/key.ts';
import type { Drivers } from '../../providers/driver.ts';
import type { Clock, Entry, HistoryItem, Log, Meter, Notes, Outcome } from '../../queue/ports.ts';
import type { Clusters } from './clusters.ts';
import type { NodeEvidence } from './evidence.ts';
import type { Settings } from './settings.ts';

export interface Random {
  /** From 0 up to, but not including, 1. Unpredictable enough for a secret. */
  fraction(): number;
}

/** Kubernetes Events, which also go into the object's history. They are rate-limited per object and never fail a pass. */
export interface EventRecorder {
  inform(object: NamespacedObject, reason: string, message: string): Promise<void>;
  warn(object: NamespacedObject, reason: string, message: string): Promise<void>;
}

/** The API server that Nodes join. */
export interface TargetApi extends KubeApi {
  /** The scope of its Node keys. */
  readonly id: string;
  /** Its URL, for messages. */
  readonly server: string;
  /** Whether the namespace's own Secret names it, rather than a flag. */
  readonly isFromSecret: boolean;
  /** The only way to delete a Node. Gives it while finalizers still hold it. */
  deleteNode(node: Node, evidence: NodeEvidence): Promise<Node | undefined>;
}

/**
 * A control namespace and its target. Both APIs confirm the lock and consent before each write, and wake the owners and
 * children that it concerns. What a pass reads with `get` and `list` makes up its digest; what it scans does not.
 */
export interface Cluster {
  readonly control: KubeApi;
  /** Undefined when running without a target cluster. */
  readonly target: TargetApi | undefined;
  /** When the namespace last became active. No health, drain or in-place timeout counts from before it. */
  readonly activeSince: number;
  /** Whether the namespace has our Gardener Extension. */
  readonly hasExtension: boolean;
}

/** A deletion cannot be undone, so consent for it is read after everything that led to it. */
export type Act = 'read' | 'change' | 'delete';

/** Everything that a reconciler may touch. */
export interface Pass {
  readonly key: Key;
  readonly cluster: Cluster;

  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly drivers: Drivers;
  readonly notes: Notes;
  readonly meter: Meter;
  readonly events: EventRecorder;

  /** What the last pass over this key left, if Redis still has it. */
  readonly previous: Entry | undefined;
  /** When the host stops. Start no call that could outlast it. */
  readonly deadline: number;

  /** Throws once the lock is lost or, for a change, without consent. Call it before any call outside Kubernetes. */
  confirm(act?: Act): Promise<void>;
  /** Call it after a read outside Kubernetes, so that consent for a deletion is read later still. */
  afterRead(): void;
  wake(key: string, afterMs?: number): Promise<void>;
  /** Adds a line to the log and to an object's history, which `millwright why` shows even after the object is gone. */
  remember(object: NamespacedObject, text: string, type?: HistoryItem['type']): Promise<void>;

  /** Reads a class or Secret from the control cluster, or reuses a read of the last two seconds that found it. */
  reuse<T extends KubeObject>(resource: Resource<T>, ref: Ref): Promise<T | undefined>;
  /** Routes this Node's events to this Machine. Call it before reading the Node, or an event could fall in between. */
  followNode(nodeName: string): Promise<void>;
  /** Lists across every served namespace of the control cluster. */
  listServed: Clusters['listServed'];
  /** The machines that name this Node, in all namespaces that share the target. Throws if that cannot be known. */
  ownersOf(nodeName: string): Promise<Machine[]>;
  /** One of `ownersOf`, found without a list. It may miss one that there is. */
  knownOwnerOf(nodeName: string): Promise<Machine | undefined>;
  /** As `ownersOf`, for the machines that match a query. */
  machinesOfTarget(query: Query): Promise<Machine[]>;
}

/** An error that escapes becomes a failed outcome: a conflict is retried at once, anything else after a short delay. */
export type Reconcile = (pass: Pass) => Promise<Outcome>;
