import fc from 'fast-check';
import t from 'tap';
import { parseKey } from '../../../kube/rules/key.ts';
import { aMachine, aMachineDeployment, aMachineSet, aNode, ownedBy, stored } from '../../support/builders.ts';
import { holdsEventually, textOf } from '../../support/properties.ts';
import { event, serve } from '../../support/webhooks.ts';

const json = { 'content-type': 'application/json' };
const set = stored(aMachineSet('s'));
const objects = {
  machines: stored(aMachine('m', { metadata: { ownerReferences: ownedBy(set) } })),
  machinesets: set,
  machinedeployments: stored(aMachineDeployment('web')),
  nodes: stored(aNode('n1')),
};
const review = (resource, object) => ({
  request: { uid: 'u', operation: 'UPDATE', namespace: 'default', resource: { resource }, object, oldObject: object },
});
const bodies = Object.entries(objects).flatMap(([resource, object]) => [
  { path: '/watch', body: event(object) },
  { path: '/watch', body: [event({ kind: object.kind, ...object.metadata }, 'ref.delete')] },
  { path: '/admission', body: review(resource, object) },
]);

function pathsIn(value) {
  const fields = value instanceof Object ? Object.keys(value) : [];
  return [[], ...fields.flatMap((field) => pathsIn(value[field]).map((path) => [field, ...path]))];
}

function withValueAt(whole, [field, ...rest], value) {
  if (field === undefined) return value;
  return Object.assign(Array.isArray(whole) ? [] : {}, whole, { [field]: withValueAt(whole[field], rest, value) });
}

const isOurs = (text) => parseKey(text)?.scope === 'default' || text.startsWith('Node/');

t.test('a body with any one value changed is accepted or refused by name, and wakes only served keys', async (t) => {
  const { post, woken } = serve();
  const statuses = new Set();
  const odd = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(undefined, '../x', 'a/b', 'x'.repeat(400), -1));
  const check = async ({ path, body }, place, value) => {
    const paths = pathsIn(body);
    const answer = await post(path, JSON.stringify(withValueAt(body, paths[place % paths.length], value)), json);
    statuses.add(answer.statusCode);
    const keys = woken.splice(0).map(({ key }) => key);
    if (answer.statusCode === 400) return keys.length === 0 && /^(event|review)\b/.test(answer.json().error);
    return answer.statusCode < 300 && keys.every(isOurs);
  };
  await holdsEventually(t, [fc.constantFrom(...bodies), fc.noBias(fc.nat()), odd], check, 1500);
  t.same([...statuses].sort(), [200, 202, 400]);
});

t.test('text that is no event or review gets a 400, and wakes nothing', async (t) => {
  const { post, woken } = serve();
  const text = textOf(['{', '}', '[', ']', '"', '\\', ':', ',', '"request"', '"__proto__"', 'null', '1', '\0'], 8);
  await holdsEventually(t, [fc.constantFrom('/watch', '/admission'), text], async (path, text) => {
    fc.pre(text !== '[]');
    return (await post(path, text, json)).statusCode === 400 && woken.length === 0;
  });
});

t.test('bodies are taken up to their limits of size and nesting, and no further', async (t) => {
  const { post } = serve();
  const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
  for (const { path, body } of [bodies[0], bodies[2]]) {
    const padded = (padding) => `{"padding":${padding},${JSON.stringify(body).slice(1)}`;
    const status = async (text) => (await post(path, text, json)).statusCode;
    const usual = await status(padded('0'));
    t.ok(usual < 300);
    t.equal(await status(padded('0').padEnd(8 * 2 ** 20)), usual);
    t.equal(await status(padded('0').padEnd(8 * 2 ** 20 + 1)), 413);
    t.equal(await status(padded(nested(199))), usual);
    t.equal(await status(padded(JSON.stringify(`"${'['.repeat(999)}`))), usual, 'brackets in a string do not count');
    for (const depth of [200, 1_000_000]) {
      t.match(await post(path, padded(nested(depth)), json), { statusCode: 400, body: /nested more than 200 deep/ });
    }
  }
});

t.test('a batch may hold 1,000 events', async (t) => {
  const { post } = serve();
  const status = async (length) => (await post('/watch', Array(length).fill(bodies[0].body))).statusCode;
  t.same([await status(1000), await status(1001)], [202, 413]);
});
