import { join } from 'node:path';
import t from 'tap';
import { parseHostOptions } from '../../../hosts/options.ts';
import { loopbackCertificate } from '../../../sandbox/loopback.ts';

const read = (...flags) => parseHostOptions(['--redis-url=redis://127.0.0.1:1', ...flags]).drivers;
const metal = '--provider=metal=https://metal.example.com';
const [ours, other] = [await loopbackCertificate(), await loopbackCertificate()];
const dir = t.testdir({ cert: ours.cert, key: ours.key, other: other.key });
const file = (flag, name) => `--provider-${flag}=metal=${join(dir, name)}`;

t.test('each provider gets its own token and certificates', async (t) => {
  const flags = [
    file('ca', 'cert'),
    file('client-cert', 'cert'),
    file('client-key', 'key'),
    '--provider-token=metal=c2U==',
  ];
  const [first, second] = read(`${metal},virtual=http://127.0.0.1:7070`, ...flags).providers;
  t.same([first.token, String(first.tls.ca), String(first.tls.key)], ['c2U==', ours.cert, ours.key]);
  t.same([second.url.port, second.token, second.tls.cert], ['7070', undefined, undefined]);
});

t.test("the AWS flags become the driver's settings", async (t) => {
  const { AWS: aws } = read(
    '--aws-rate-limit=RunInstances=0.5,DescribeImages=9:3',
    '--aws-read-lag=1m',
    '--token-dir=/tokens',
  ).clouds;
  t.has(aws, { readLagMs: 60_000, tokenDir: '/tokens' });
  t.has(aws.limits, { RunInstances: { perSecond: 0.5, burst: 5 }, DescribeImages: { perSecond: 9, burst: 3 } });
});

t.test('a bad flag stops the start, and no secret is quoted', async (t) => {
  for (const [expected, ...flags] of [
    [/NAME=VALUE/, '--provider=metal'],
    [/--provider metal: .*needs https/, '--provider=metal=http://metal.example.com'],
    [/no user, password/, '--provider=metal=https://me:sesame@metal.example.com'],
    [/no --provider has/, metal, '--provider-token=sesame=='],
    [/NAME=VALUE/, metal, '--provider-token=sesame'],
    [/printable/, metal, '--provider-token=metal=open\nsesame'],
    [/go together/, metal, file('client-cert', 'cert')],
    [/mismatch/, metal, file('client-cert', 'cert'), file('client-key', 'other')],
    [/ENOENT/, metal, file('ca', 'missing')],
    [/need an https URL/, '--provider=metal=http://127.0.0.1:1', file('ca', 'cert')],
    [/--aws-endpoint: .*needs https/, '--aws-endpoint=http://ec2.example.com'],
    [/one of RunInstances/, '--aws-rate-limit=Run=2'],
    [/above 0/, '--aws-rate-limit=RunInstances=0'],
    [/above 0/, '--aws-rate-limit=RunInstances=1:0'],
  ]) {
    t.notMatch(t.throws(() => read(...flags), expected, flags.at(-1)).message, /sesame/);
  }
});
