import fc from 'fast-check';
import t from 'tap';
import { checkClass } from '../../../providers/class-check.ts';
import { awsSpec, ownershipTags } from '../../support/fake-ec2.ts';

const review = (overrides) => checkClass({ provider: 'AWS', providerSpec: awsSpec('test', overrides) }, []);
const disk = (deviceName, ebs = {}) => ({ deviceName, ebs: { volumeSize: 1, volumeType: 'gp2', ...ebs } });
const net = (fields) => ({ networkInterfaces: [{ subnetID: 's', securityGroupIDs: ['g'], ...fields }] });

t.test('an AWS class is refused by the name of the broken field', async (t) => {
  for (const [field, overrides] of [
    ['ami', { ami: null }],
    ['machineType', { machineType: '' }],
    ['region', { region: 'example.com/' }],
    ['iam', { iam: undefined }],
    ['iam', { iam: { name: 'a', arn: 'b' } }],
    ['tags', { tags: { 'kubernetes.io/cluster/a': '1' } }],
    ['tags.size', { tags: { ...ownershipTags('a'), size: 1 } }],
    ['blockDevices', { blockDevices: [] }],
    ['blockDevices', { blockDevices: [disk('/dev/sda'), disk('/dev/sdb')] }],
    ['blockDevices[1].deviceName', { blockDevices: [disk('/root'), disk('/root')] }],
    ['blockDevices[1].deviceName', { blockDevices: [disk('/root'), disk('/dev/nvme1')] }],
    ['blockDevices[0].ebs.volumeType', { blockDevices: [disk('', { volumeType: 'io2' })] }],
    ['blockDevices[0].ebs.volumeSize', { blockDevices: [disk('', { volumeSize: 0 })] }],
    ['blockDevices[0].ebs.volumeSize', { blockDevices: [disk('', { volumeSize: '5' })] }],
    ['blockDevices[0].ebs.iops', { blockDevices: [disk('', { volumeType: 'io1' })] }],
    ['blockDevices[0].ebs.iops', { blockDevices: [disk('', { iops: -1 })] }],
    ['blockDevices[0].ebs.throughput', { blockDevices: [disk('', { throughput: 0 })] }],
    ['networkInterfaces', { networkInterfaces: [] }],
    ['networkInterfaces[0].subnetID', net({ subnetID: '' })],
    ['networkInterfaces[0].securityGroupIDs', net({ securityGroupIDs: null })],
    ['networkInterfaces[0].securityGroupIDs', net({ securityGroupIDs: [] })],
    ['networkInterfaces[0].securityGroupIDs[1]', net({ securityGroupIDs: ['g', ' '] })],
    ['networkInterfaces[0].deviceIndex', net({ deviceIndex: -1 })],
    ['networkInterfaces[0].interfaceType', net({ interfaceType: 'trunk' })],
    ['instanceMetadataOptions.httpTokens', { instanceMetadataOptions: { httpTokens: 'enabled' } }],
    ['instanceMetadataOptions.httpPutResponseHopLimit', { instanceMetadataOptions: { httpPutResponseHopLimit: 65 } }],
    ['cpuOptions', { cpuOptions: { coreCount: 2 } }],
    ['cpuOptions.threadsPerCore', { cpuOptions: { coreCount: 2, threadsPerCore: 3 } }],
    [
      'capacityReservation',
      { capacityReservation: { capacityReservationId: 'a', capacityReservationPreference: 'open' } },
    ],
    ['instanceMarketOptions.marketType', { instanceMarketOptions: { marketType: 'cheap' } }],
    ['spotPrice', { spotPrice: 0.5 }],
    ['placement.hostId', { placement: { hostId: 'h-1' } }],
    ['placement.partitionNumber', { placement: { partitionNumber: 0 } }],
  ]) {
    t.same(
      review(overrides).problems.map((problem) => problem.field),
      [`providerSpec.${field}`],
      field,
    );
  }
  t.equal(review({ ami: null, region: '', iam: {} }).problems.length, 3, 'all problems are told at once');
});

t.test('what upstream accepts passes', async (t) => {
  for (const overrides of [
    {},
    { apiVersion: 'anything', secretRef: {}, keyName: '', cpuOptions: { amdSevSnp: 'enabled' } },
    { blockDevices: [disk('any name')], iam: { name: 'a', arn: '' } },
    { blockDevices: [disk('/dev/xvdba'), disk('/root')], monitoring: false },
    { ...net({ interfaceType: '' }), placement: null },
  ]) {
    t.same(review(overrides), { problems: [], warnings: [] });
  }
});

t.test('fields that are never sent get a warning', async (t) => {
  const { problems, warnings } = review({ monitoring: true, blockDevices: [disk('', { kmsKeyId: 'key' })] });
  t.same(problems, []);
  t.match(warnings, [/providerSpec.monitoring/, /providerSpec.blockDevices\[0].ebs.kmsKeyID/]);
});

t.test('a provider that we do not have gets a warning, not a refusal', async (t) => {
  t.same(checkClass({ provider: 'virtual', providerSpec: {} }, ['virtual']), { problems: [], warnings: [] });
  for (const provider of ['Metal', 'aws', undefined]) {
    const { problems, warnings } = checkClass({ provider, providerSpec: {} }, ['virtual']);
    t.same(problems, []);
    t.match(warnings, [/will wait \(known providers: AWS, .*virtual\)/]);
  }
});

t.test('no JSON value in any field makes the check throw', async (t) => {
  const field = fc.constantFrom(...Object.keys(awsSpec()), 'placement', 'cpuOptions', 'capacityReservation');
  const property = fc.property(field, fc.jsonValue(), (key, value) => Array.isArray(review({ [key]: value }).problems));
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 500 }));
  t.match(checkClass({ provider: 'AWS' }, []).problems, [{ field: 'providerSpec', message: 'is required' }]);
});
