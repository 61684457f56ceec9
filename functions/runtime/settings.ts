import { hour, minute, second } from '../../kube/kinds/duration.ts';
import type { ConsentSettings } from '../../kube/rules/consent.ts';

/** What an operator can tune about the passes. Each has the flag of the same name; durations are milliseconds. */
export interface Settings extends ConsentSettings {
  /** Undefined serves every namespace. */
  readonly namespaces: readonly string[] | undefined;
  readonly pollPeriod: number;
  readonly minResyncPeriod: number;
  /** The most Machines that a namespace may have; 0 is no limit. */
  readonly maxMachines: number;

  readonly safetyUp: number;
  readonly safetyDown: number;
  readonly machineSafetyOvershootingPeriod: number;
  readonly autoscalerScaledownAnnotationDuringRollout: boolean;
  readonly failedJoinReplacementHold: number;

  readonly machineCreationTimeout: number;
  readonly machineHealthTimeout: number;
  readonly machineDrainTimeout: number;
  readonly machineInplaceUpdateTimeout: number;
  readonly machinePreserveTimeout: number;
  readonly machineMaxEvictRetries: number;
  readonly machinePvDetachTimeout: number;
  readonly machinePvReattachTimeout: number;
  readonly machineSafetyOrphanVmsPeriod: number;
  readonly machineSafetyApiserverStatuscheckPeriod: number;
  readonly machineSafetyApiserverStatuscheckTimeout: number;
  readonly nodeConditions: string;
  readonly bootstrapTokenAuthExtraGroups: string;
  readonly resourceExhaustedRetry: number;
}

export const defaultSettings: Settings = {
  namespaces: ['default'],
  pollPeriod: minute,
  minResyncPeriod: 12 * hour,
  takeOverDelay: 2 * minute,
  maxMachines: 5000,

  safetyUp: 2,
  safetyDown: 1,
  machineSafetyOvershootingPeriod: minute,
  autoscalerScaledownAnnotationDuringRollout: true,
  failedJoinReplacementHold: 90 * second,

  machineCreationTimeout: 20 * minute,
  machineHealthTimeout: 10 * minute,
  machineDrainTimeout: 2 * hour,
  machineInplaceUpdateTimeout: 20 * minute,
  machinePreserveTimeout: 96 * hour,
  machineMaxEvictRetries: 360,
  machinePvDetachTimeout: 2 * minute,
  machinePvReattachTimeout: 90 * second,
  machineSafetyOrphanVmsPeriod: 15 * minute,
  machineSafetyApiserverStatuscheckPeriod: minute,
  machineSafetyApiserverStatuscheckTimeout: 30 * second,
  nodeConditions: 'KernelDeadlock,ReadonlyFilesystem,DiskPressure,NetworkUnavailable',
  bootstrapTokenAuthExtraGroups: '',
  resourceExhaustedRetry: 10 * minute,
};

/** How soon to try again, by how soon the cause is likely to pass. */
export const retryDelay = { conflict: 200, short: 5 * second, medium: 3 * minute, long: 10 * minute } as const;
