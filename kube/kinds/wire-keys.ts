/** Every label, annotation, taint and finalizer that we share with upstream, the autoscaler, Gardener or users. */

const machine = 'machine.sapcloud.io';
const node = 'node.machine.sapcloud.io';

export const Finalizer = {
  /** On machines, sets, deployments and classes. */
  manager: `${machine}/machine-controller-manager`,
  secret: `${machine}/machine-controller`,
  node: `${node}/machine-controller`,
} as const;

export const Label = {
  templateHash: 'machine-template-hash',
  node: 'node',
  deploymentName: 'name',
  freeze: 'freeze',
  forceDeletion: 'force-deletion',
  forceDrain: 'force-drain',
  machineName: 'node.gardener.cloud/machine-name',
  scaleUpDisabled: `${node}/scale-up-disabled`,
  candidateForUpdate: `${node}/candidate-for-update`,
  selectedForUpdate: `${node}/selected-for-update`,
  updateResult: `${node}/update-result`,
  zone: 'topology.kubernetes.io/zone',
} as const;

export const Annotation = {
  updateFailedReason: `${node}/update-failed-reason`,
  priority: 'machinepriority.machine.sapcloud.io',
  triggerDeletion: `${node}/trigger-deletion-by-mcm`,
  lastScaledByAutoscaler: `${machine}/last-deployment-replica-change-by-scaler-time`,
  markedForDeletion: `${machine}/marked-for-deletion-time`,
  revision: 'deployment.kubernetes.io/revision',
  revisionHistory: 'deployment.kubernetes.io/revision-history',
  desiredReplicas: 'deployment.kubernetes.io/desired-replicas',
  maxReplicas: 'deployment.kubernetes.io/max-replicas',
  preferNoSchedule: `deployment.${machine}/prefer-no-schedule`,
  unfreeze: `safety.${machine}/unfreeze`,
  effectiveCreationTimeout: `${node}/effective-creation-timeout`,
  preserve: `${node}/preserve`,
  lastNodePreserveValue: `${node}/last-applied-node-preserve-value`,
  lastAppliedTemplate: `${node}/last-applied-anno-labels-taints`,
  lastAppliedVirtualCapacity: `${node}/last-applied-virtual-capacity`,
  notManaged: `${node}/not-managed-by-mcm`,
  scaleDownDisabled: 'cluster-autoscaler.kubernetes.io/scale-down-disabled',
  scaleDownDisabledByUs: 'cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm',
  mirrorPod: 'kubernetes.io/config.mirror',
  restartedAt: 'kubectl.kubernetes.io/restartedAt',
  changeCause: 'kubernetes.io/change-cause',
  lastAppliedConfiguration: 'kubectl.kubernetes.io/last-applied-configuration',
} as const;

/** Annotations that upstream does not know. They hold what must outlast Redis. */
export const OwnAnnotation = {
  /** On a Namespace: nothing in it is changed. The value is shown as the reason. */
  paused: `${machine}/paused`,
  /** On a Namespace: since when we have been at work in it. */
  active: `${machine}/active`,
  /** On a Namespace: it was paused after that time, so timeouts count anew once it is resumed. */
  interrupted: `${machine}/interrupted`,

  /** On a machine: the create call that was last begun. */
  createAttempt: `${machine}/create-attempt`,
  /** On a machine: its own UID, if it came with a VM that it did not create. */
  restored: `${machine}/restored`,
  /** On a machine: the name of its Node, when that is too long for the label. */
  nodeName: `${machine}/node-name`,
  /** On a machine: the version of its class that its VM was made from. */
  classVersion: `${machine}/class-version`,
  /** On a machine: the provider's handle for a call that is still in progress. */
  vmOperation: `${machine}/vm-operation`,
  /** On a machine: `held` while its drain may not begin, and then the time at which it began. */
  drainStart: `${machine}/drain-start`,
  /** On a machine that is being deleted: its phase was `Failed` before `Terminating` replaced that. */
  hadFailed: `${machine}/had-failed`,
  /** On a machine: the hooks that came from its set's template, and go when they leave it. */
  templateHooks: `${machine}/template-hooks`,
  /** On a machine: its Node is in the cluster that the namespace's target Secret names. */
  ownTarget: `${machine}/own-target`,
  /** On a machine: the UID and version of a bootstrap token that it alone held. */
  tokenReceipt: `${machine}/bootstrap-token-receipt`,
  /** On a bootstrap token: the machines that still need it. */
  tokenHolders: `${machine}/token-holders`,
  replaces: `${machine}/replaces`,
  /** On a machine: how long its next preservation lasts. The spec cannot hold that, as its set would overwrite it. */
  preserveFor: `${machine}/preserve-for`,

  /** On a set: the number from which the next machine's name is made. */
  nameCounter: `${machine}/name-counter`,
  appliedRemovals: `${machine}/applied-removals`,
  /** On a set: when and why each of those machines was named, where the autoscaler's entry does not say. */
  removalDetails: `${machine}/removal-details`,
  /** On a set: one of its machines has joined. Until then, how many have failed to. */
  joined: `${machine}/joined`,
  failedJoins: `${machine}/failed-joins`,
  pendingReplacements: `${machine}/vacancies`,

  /** On a deployment, by its user: machines older than this are replaced. */
  maxAge: `${machine}/max-age`,
  /** On a deployment, by its user: `rollback` undoes a rollout that halts. */
  onFailedRollout: `${machine}/on-failed-rollout`,
  /** On a deployment: the set that such a rollback returns to, and the revision that the last one left. */
  lastCompleteSet: `${machine}/last-complete-set`,
  rolledBackFrom: `${machine}/rolled-back-from`,

  /** On the placeholder: upstream's pod template and replicas, for a hand-back. */
  savedTemplate: `${machine}/upstream-template`,
  /** On the placeholder: its replicas when a hand-back began. */
  handingBack: `${machine}/handing-back`,
} as const;

export const TaintKey = {
  preferNoSchedule: Annotation.preferNoSchedule,
  preserved: `${node}/preserved`,
  criticalComponentsNotReady: 'node.gardener.cloud/critical-components-not-ready',
} as const;

/** The Secret that gives a namespace a target cluster of its own. */
export const targetSecret = { name: 'millwright-target', key: 'kubeconfig' } as const;

/** Its replicas are the controller's on/off switch, for Gardener and for us. */
export const upstreamDeploymentName = 'machine-controller-manager';

/** On the pod template of that Deployment, once it only stands in for upstream. */
export const placeholderLabel = { key: 'app.kubernetes.io/name', value: 'millwright-placeholder' } as const;

export const upstreamLeaseNames: readonly string[] = ['machine-controller-manager', 'machine-controller'];
