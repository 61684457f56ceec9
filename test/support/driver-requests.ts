/** For tests that call a driver directly. */
import { randomUUID } from 'node:crypto';
import { aMachine, aMachineClass, stored } from './builders.ts';

export function recordingMeter() {
  const counts = {};
  const note = (name, labels) => {
    const key = `${name}{${Object.values(labels)}}`;
    counts[key] = (counts[key] ?? 0) + 1;
  };
  return { counts, count: note, observe: note, set: note };
}

/** A request that serves for any operation. */
export function aRequest(name, providerSpec, { namespace = 'default', secret = {}, machine = {} } = {}) {
  const values = Object.entries({ userData: '#cloud-config for a test', ...secret });
  return {
    machineClass: stored(aMachineClass('class', { metadata: { namespace }, providerSpec })),
    machine: stored(aMachine(name, { ...machine, metadata: { namespace, ...machine.metadata } })),
    secret: Object.fromEntries(values.map(([key, value]) => [key, Buffer.from(value)])),
    signal: new AbortController().signal,
    token: randomUUID(),
  };
}

/** The same request once the controller has recorded the VM. */
export function recorded(request, { providerID, nodeName, lastKnownState }) {
  const { metadata, spec } = request.machine;
  const machine = { metadata: { ...metadata, labels: { node: nodeName } }, spec: { ...spec, providerID } };
  return { ...request, machine: { ...machine, status: { lastKnownState } } };
}

/** A clock that jumps ahead when something sleeps. */
export function jumpingTime(start = 0) {
  let now = start;
  return {
    now: () => now,
    async sleep(ms) {
      now += ms;
    },
  };
}
