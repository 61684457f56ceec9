/** Objects that upstream left in a cluster, and other projects' example manifests. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { Leases, machineResources, Nodes, PodDisruptionBudgets, Pods, Secrets } from '../../kube/kinds/resources.ts';
import { aClusterOfUpstream } from '../fixtures/upstream-cluster.ts';
import { aSecret } from './builders.ts';
import { upstreamData, withoutUpstreamData } from './upstream.ts';

export const resourceOf = ({ kind }) =>
  [...machineResources, Nodes, Secrets, Pods, PodDisruptionBudgets].find((each) => each.kind === kind);

/** `settled` or `midflight`, with the Secret that its classes name. Owners come before their children. */
export function readDump(name) {
  return [aSecret('virtual-secret'), ...parse(readFileSync(join(upstreamData, `takeover-${name}.yaml`), 'utf8')).items];
}

/** Our own fixture, which is always there, and a dump of the real upstream. Each names its Nodes after `pool`. */
export const upstreamClusters = [
  { source: 'fixture', skip: false, objectsOf: aClusterOfUpstream },
  {
    source: 'dump',
    skip: withoutUpstreamData,
    objectsOf: (state, namespace = 'default', pool = 'batch') =>
      JSON.parse(JSON.stringify(readDump(state)).replaceAll('pool-z1', pool).replaceAll('"default"', `"${namespace}"`)),
  },
];

export function readManifests() {
  const files = readdirSync(join(upstreamData, 'manifests')).filter((file) => file.endsWith('.yaml'));
  const read = (file) => parseAllDocuments(readFileSync(join(upstreamData, 'manifests', file), 'utf8'));
  return files
    .flatMap((file) => read(file).map((document) => ({ file, object: document.toJS() })))
    .filter(({ object }) => object);
}

/** Recreates a dump on a real API server, which gives out new UIDs and takes status and deletion separately. Gives the new UIDs by the old. */
export async function restoreDump(kube, objects) {
  const uids = new Map();
  for (const object of objects) {
    const resource = resourceOf(object);
    const {
      uid,
      resourceVersion,
      creationTimestamp,
      deletionTimestamp,
      deletionGracePeriodSeconds,
      generation,
      ...kept
    } = object.metadata;
    const ownerReferences = kept.ownerReferences?.map((owner) => ({ ...owner, uid: uids.get(owner.uid) }));
    let stored = await kube.create(resource, { ...object, metadata: { ...kept, ownerReferences } });
    uids.set(uid, stored.metadata.uid);
    if (object.status && resource !== Nodes) {
      const observedGeneration = object.status.observedGeneration && stored.metadata.generation;
      stored = await kube.updateStatus(resource, { ...stored, status: { ...object.status, observedGeneration } });
    }
    if (deletionTimestamp) await kube.delete(resource, stored);
  }
  return uids;
}

/** As upstream's leader does. A time in the future stands for one that keeps renewing. */
export async function renewLease(kube, namespace, time) {
  const metadata = { namespace, name: 'machine-controller-manager' };
  const spec = { holderIdentity: 'upstream', renewTime: new Date(time).toISOString().replace('Z', '000Z') };
  const lease = await kube.get(Leases, metadata);
  await (lease ? kube.update(Leases, { ...lease, spec }) : kube.create(Leases, { metadata, spec }));
}
