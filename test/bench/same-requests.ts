/** A machine's own requests, made by the limit's bare client: what is left if queue, watches, owners and cloud cost nothing. */
import { Machines, Nodes, Pods, Secrets } from '../../kube/kinds/resources.ts';
import { Finalizer, OwnAnnotation } from '../../kube/kinds/wire-keys.ts';
import { aMachine, aNode, aSecret, merged } from '../support/builders.ts';
import { inPhase, measureLimits } from './limit.ts';

async function bringUp(kube, name) {
  const { metadata } = await kube.create(Machines, aMachine(name, { metadata: { finalizers: [Finalizer.manager] } }));
  let machine = await kube.get(Machines, metadata);
  const token = await kube.create(Secrets, aSecret(name));
  const noted = { annotations: { [OwnAnnotation.createAttempt]: '{}' }, managedFields: [{}] };
  machine = await kube.update(Machines, merged(machine, { metadata: noted }));
  await kube.create(Nodes, aNode(name));
  const recorded = { metadata: { labels: { node: name } }, spec: { providerID: name } };
  machine = await kube.update(Machines, merged(machine, recorded));
  await kube.update(Nodes, merged(await kube.get(Nodes, { name }), { metadata: { finalizers: [Finalizer.node] } }));
  await kube.delete(Secrets, token);
  return kube.updateStatus(Machines, inPhase(machine, 'Running'));
}

async function takeDown(kube, running) {
  const { name } = running.metadata;
  const released = { metadata: { finalizers: [] } };
  await kube.delete(Machines, running);
  let machine = await kube.get(Machines, running.metadata);
  let node = await kube.get(Nodes, { name });
  const conditions = [...node.status.conditions, { type: 'Terminating', status: 'True' }];
  node = await kube.updateStatus(Nodes, merged(node, { status: { conditions } }));
  node = await kube.update(Nodes, merged(node, { spec: { unschedulable: true } }));
  await kube.list(Pods, { fieldSelector: `spec.nodeName=${name}` });
  machine = await kube.updateStatus(Machines, inPhase(machine, 'Terminating'));
  await kube.delete(Nodes, await kube.update(Nodes, merged(node, released)));
  await kube.update(Machines, merged(machine, released));
}

export async function sameRequests(runs) {
  return (await measureLimits([1000], runs, { bringUp, takeDown }))[1000];
}
