import { inspect } from 'node:util';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import t from 'tap';
import { sanitize, sanitizeResult } from '../../../functions/runtime/cloud/failures.ts';
import { Deferred, DriverError, InProgress } from '../../../providers/errors.ts';
import { redact } from '../../../providers/shared/redact.ts';

const base64 = (text) => Buffer.from(text).toString('base64');
const hex = (text) => Buffer.from(text).toString('hex');
const userData = `#cloud-config
write_files:
  - path: /etc/registry
    content: "pass: <Tr0ub4dor&3> größe"
  - path: /etc/key
    encoding: b64
    content: ${base64('inner=xylophonequartz')}
runcmd:
  - kubeadm join --token abcdef.0123456789ghijkl --node-name web-6477f-b2r4c --labels node.kubernetes.io/role/node
  - 'echo "Authentication failed: not authorized, quota exceeded for this instance, could not create the network"'
`;
const secretOf = (values) => Object.fromEntries(Object.entries(values).map(([key, each]) => [key, Buffer.from(each)]));
const secret = secretOf({ userData, password: 'p@$$!w0', key: 'wJalrXUtnFEMI/K7MDENG+bPxRfiCY', domain: 'default' });

const perCharacter = (encode) => (text) => text.replace(/./gs, (each) => encode(each.charCodeAt(0)));
const quotings = {
  plain: (text) => text,
  'upper case': (text) => text.replace(/[a-z]/g, (each) => each.toUpperCase()),
  JSON: JSON.stringify,
  'JSON twice': (text) => JSON.stringify(JSON.stringify(text)),
  'unicode escapes': perCharacter((code) => `\\u${code.toString(16).padStart(4, '0')}`),
  'XML references': perCharacter((code) => `&#${code};`),
  XML: (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('\n', '&#xA;'),
  'Python bytes': (text) => hex(text).replace(/../g, '\\x$&'),
  URL: encodeURIComponent,
  'form twice': (text) => `${new URLSearchParams({ '': `${new URLSearchParams({ '': text })}` })}`,
  base64,
  'base64 in a URL': (text) => encodeURIComponent(base64(text)),
  'URL-safe base64': (text) => Buffer.from(text).toString('base64url'),
  'wrapped base64': (text) => base64(text).replace(/.{64}/g, '$&\n'),
  'base64 twice': (text) => base64(base64(text)),
  'base64 of JSON': (text) => base64(JSON.stringify({ text })),
  hex,
  'a Node.js buffer': (text) =>
    inspect(Buffer.from(text))
      .slice(8, -1)
      .replace(/ \.\.\..*/, ''),
  'Go bytes': (text) => `[${[...Buffer.from(text)].join(' ')}]`,
};

/** What is left of a quote, apart from punctuation and the marks. */
const leftOf = (quote, from = secret) =>
  redact(`refused: ${quote} !`, from)
    .replace(/^refused|\[redacted]/g, '')
    .replace(/[^\p{L}\d]/gu, '');

t.test('a secret is removed, whole or in part, however it is quoted', async (t) => {
  const lines = userData.split('\n');
  const parts = [userData, lines[3], lines[8], 'Tr0ub4dor&3', '0123456789ghijkl', 'xylophonequartz', 'FEMI/K7MDENG'];
  for (const [name, quote] of Object.entries(quotings)) {
    t.same(parts.map((part) => leftOf(quote(part))).filter(Boolean), [], name);
  }
  for (const quote of [quotings.plain, quotings.URL, quotings.JSON, base64, hex]) t.equal(leftOf(quote('p@$$!w0')), '');
});

t.test('compressed user data is recognised in either form, and an unknown encoding is dropped', async (t) => {
  const compressed = secretOf({ userData: gzipSync(userData) });
  t.equal(leftOf('--token abcdef.0123456789ghijkl', compressed), '');
  t.equal(leftOf(base64(compressed.userData).slice(21, 50), compressed), '');
  t.equal(leftOf(base64(brotliCompressSync(userData))), '');
});

t.test(
  'an archive in wrapped base64 is searched, and no text is shown beside one that is too large for that',
  async (t) => {
    const wrapped = base64(gzipSync(`${userData}\nlast=zqvxkwjbmp`)).replace(/.{76}/g, '$&\n      ');
    t.equal(leftOf('zqvxkwjbmp', secretOf({ userData: `content: !!binary |\n      ${wrapped}\nruncmd: []` })), '');
    const bombs = secretOf({ userData: `${base64(gzipSync(Buffer.alloc(2 ** 16)))},`.repeat(500) });
    t.match(redact('anything', bombs), /^\[redacted]: .* more than can be searched/);
  },
);

t.test('any stretch of a random secret goes, at any alignment', async (t) => {
  const stretch = fc.tuple(fc.stringMatching(/^[A-Za-z0-9]{64}$/), fc.nat(20), fc.integer({ min: 20, max: 40 }));
  const property = fc.property(stretch, fc.constantFrom(String, base64, hex), ([value, start, length], encode) => {
    return leftOf(encode(value).slice(start, start + length), secretOf({ value })) === '';
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 300 }));
});

t.test('ordinary errors stay as they are, although the user data shares their words', async (t) => {
  const known = [{ tags: { 'kubernetes.io/role/node': '1' } }, 'web-6477f-b2r4c'];
  for (const message of [
    'RunInstances: InsufficientInstanceCapacity: no m5.large capacity (request 7a62c49f-347e-4fc4-9331-6e8eEXAMPLE)',
    'UnauthorizedOperation: You are not authorized to perform this operation.',
    "QUOTA_EXCEEDED: Quota 'CPUS' exceeded. Limit: 24.0 in region europe-west1.",
    'Authentication failed for web-6477f-b2r4c in the default network: could not create the instance',
    'i-0123 lacks the ownership tags kubernetes.io/role/node',
    'InvalidAuthenticationTokenTenant: /resourceGroups/shoot/providers/Microsoft.Network/networkInterfaces/nic',
    'Invalid value for field "resource.name": 100%25 &amp; C:\\new',
  ]) {
    t.equal(redact(message, secret, known), message);
  }
  t.equal(redact('Unauthorized: key wJalrXUtnFEMI is wrong', secret), 'Unauthorized: key [redacted] is wrong');
  t.equal(redact('word '.repeat(1e6), secret).length, 1000);
});

t.test('every text of a failure, a wait and a result is cleaned', async (t) => {
  const leak = 'at abcdef.0123456789ghijkl';
  for (const outcome of [
    sanitize(new DriverError('Internal', leak, { lastKnownState: leak, cause: new Error(leak) }), secret),
    sanitize(new Deferred(leak, 1), secret),
    sanitize(new InProgress(leak, leak, 1), secret),
    sanitize(leak, secret),
    sanitizeResult({ providerID: 'vm', lastKnownState: JSON.stringify({ leak }) }, secret),
  ]) {
    t.match(inspect(outcome), '[redacted]');
    t.notMatch(inspect(outcome), '0123456789');
  }
  const state = { lastKnownState: base64(brotliCompressSync('a state that only the provider can read '.repeat(9))) };
  t.same(sanitizeResult(state, secret), state, 'a state with no secret is kept exactly');
});

t.test("a driver's waits and handles are bounded", async (t) => {
  t.has(sanitize(new InProgress('busy', 'op-1', 0), {}), { name: 'InProgress', handle: 'op-1', waitMs: 100 });
  t.has(sanitize(new InProgress('busy', 'op-1', 1e12), {}), { waitMs: 600_000 });
  t.has(sanitize(new Deferred('busy', 1e12), {}), { waitMs: 600_000 });
  t.has(sanitize(new InProgress('busy', 'x'.repeat(1025), 1), {}), { code: 'Unknown', inDoubt: true });
});
