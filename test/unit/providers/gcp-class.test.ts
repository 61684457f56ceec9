import { existsSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { readYamlFile } from '../../../kube/client/yaml-file.ts';
import { checkClass } from '../../../providers/class-check.ts';
import { gcpSpec } from '../../support/fake-gce.ts';
import { upstreamData } from '../../support/upstream.ts';

const review = (overrides) => checkClass({ provider: 'GCP', providerSpec: gcpSpec('test', overrides) }, []);
const net = (fields) => ({ networkInterfaces: [{ network: 'vpc', ...fields }] });

t.test('a GCP class is refused by the name of the broken field', async (t) => {
  for (const [field, overrides] of [
    ['machineType', { machineType: '' }],
    ['region', { region: null }],
    ['zone', { zone: '../global' }],
    ['tags', { tags: ['kubernetes-io-cluster-a'] }],
    ['labels.size', { labels: { size: 1 } }],
    ['disks', { disks: [] }],
    ['disks[0].image', { disks: [{ boot: true }] }],
    ['disks[0].interface', { disks: [{ type: 'SCRATCH' }] }],
    ['disks[0].sizeGb', { disks: [{ sizeGb: '50' }] }],
    ['disks[0].encryption.kmsKeyName', { disks: [{ encryption: {} }] }],
    [
      'disks[0].encryption.kmsKeyServiceAccount',
      { disks: [{ encryption: { kmsKeyName: 'k', kmsKeyServiceAccount: ' ' } }] },
    ],
    ['networkInterfaces', { networkInterfaces: [] }],
    ['networkInterfaces[0]', net({ network: '' })],
    ['networkInterfaces[0].stackType', net({ stackType: 'IPV6' })],
    ['networkInterfaces[0].ipv6accessType', net({ ipv6accessType: 'BOTH' })],
    ['networkInterfaces[0].ipCidrRange', net({ ipCidrRange: '/33' })],
    ['metadata[0].key', { metadata: [{ key: 'user-data', value: 'a' }] }],
    ['scheduling', { scheduling: null }],
    ['scheduling.onHostMaintenance', { scheduling: {} }],
    ['scheduling.onHostMaintenance', { gpu: { acceleratorType: 'nvidia-l4', count: 1 } }],
    ['gpu.count', { gpu: { acceleratorType: 'nvidia-l4', count: 0 }, scheduling: { onHostMaintenance: 'TERMINATE' } }],
  ]) {
    t.same(
      review(overrides).problems.map((problem) => problem.field),
      [`providerSpec.${field}`],
      field,
    );
  }
  t.same(review({}), { problems: [], warnings: [] });
  t.match(review({ deletionProtection: true }).warnings, [/deletionProtection/]);
  t.match(review({ shieldedInstanceConfiguration: { vtpm: false } }).warnings, [/vtpm/]);
});

const sample = join(upstreamData, 'manifests/gcp-machine-class.yaml');

t.test("upstream's sample passes", { skip: !existsSync(sample) && `it is not at ${sample}` }, async (t) => {
  t.same(checkClass(readYamlFile(sample)[0], []), { problems: [], warnings: [] });
});

t.test('no JSON value in any field makes the check throw', async (t) => {
  const field = fc.constantFrom(...Object.keys(gcpSpec()), 'gpu', 'metadata', 'labels');
  const property = fc.property(field, fc.jsonValue(), (key, value) => Array.isArray(review({ [key]: value }).problems));
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 500 }));
});
