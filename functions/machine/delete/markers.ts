/** A deletion's next step is kept at the end of its description, in upstream's words, so that either of us can finish it. */
import type { Machine } from '../../../kube/kinds/machine.ts';
import { phaseOf } from '../../../kube/rules/machine-state.ts';

const markers = {
  findVm: 'Set machine status to termination. Now, getting VM Status',
  drain: 'Initiate node drain',
  deleteVolumeAttachments: 'Delete Volume Attachments',
  deleteVm: 'Initiate VM deletion',
  deleteNode: 'Initiate node object deletion',
  release: 'Initiate machine object finalizer removal',
} as const;

export type Marker = keyof typeof markers;

/** In the order of the steps. Upstream v0.61 had one more marker. */
const readable = (Object.entries(markers) as [Marker, string][]).toSpliced(-1, 0, [
  'deleteNode',
  'Remove node finalizers',
]);

export function markedStep(description: string): Marker | undefined {
  const found =
    readable.find(([, marker]) => description.endsWith(marker)) ??
    readable.find(([, marker]) => description.includes(marker));
  return found?.[0];
}

/** Undefined for a deletion that has not begun. */
export function storedMarker(machine: Machine): Marker | undefined {
  return phaseOf(machine) === 'Terminating' ? markedStep(machine.status?.lastOperation?.description ?? '') : undefined;
}

/** Upstream takes a marker anywhere in the text for the next step, so none may come in with an error's words. */
export function describeStep(text: string, step: Marker): string {
  const harmless = readable.reduce((rest, [, marker]) => rest.replaceAll(marker, marker.toLowerCase()), text);
  return `${harmless.replace(/\.?$/, '.')} ${markers[step]}`;
}
