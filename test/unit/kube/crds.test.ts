import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { readYamlFile } from '../../../kube/client/yaml-file.ts';
import { customResourceDefinitions } from '../../../kube/kinds/crds.ts';
import { repository } from '../../support/processes.ts';
import { upstreamCrds, withoutUpstreamData } from '../../support/upstream.ts';

const byName = (definitions) => Object.fromEntries(definitions.map((each) => [each.metadata.name, each]));
const readAll = (dir) => byName(readdirSync(dir).flatMap((file) => readYamlFile(join(dir, file))));
const ours = byName(JSON.parse(JSON.stringify(customResourceDefinitions())));

t.test('the files in deploy/crds are current', async (t) => {
  t.strictSame(readAll(join(repository, 'deploy/crds')), ours, 'if not, run `npm run crds`');
});

const narrowing = ['enum', 'format', 'minimum', 'maximum', 'minLength', 'maxLength', 'maxItems', 'default'];
const merging = ['x-kubernetes-list-type', 'x-kubernetes-map-type', 'x-kubernetes-int-or-string'];
const keepsUnknown = 'x-kubernetes-preserve-unknown-fields';

/** Every string of up to five characters that a quantity could be made of. */
const spell = (length) =>
  length === 0 ? [''] : ['', ...spell(length - 1).flatMap((start) => [...'+-.1eEKimx'].map((end) => start + end))];
const samples = spell(5);
const accepted = (pattern = '') => samples.filter(RegExp.prototype.test, new RegExp(pattern)).join();

/** Every way in which our schema would refuse, prune or change something that theirs keeps. */
function* losses(theirs, our, path) {
  if (!our) return yield `${path} is pruned`;
  for (const key of ['type', ...merging]) if (our[key] !== theirs[key]) yield `${path} has another ${key}`;
  for (const key of narrowing) if (key in our && our[key] !== theirs[key]) yield `${path} adds a ${key}`;
  if (our.pattern && accepted(our.pattern) !== accepted(theirs.pattern)) yield `${path} has another pattern`;
  for (const name of our.required ?? []) if (!theirs.required?.includes(name)) yield `${path} requires ${name}`;
  if (theirs[keepsUnknown] && !our[keepsUnknown]) yield `${path} prunes unknown fields`;
  if (theirs.nullable && !our.nullable) yield `${path} drops null`;
  for (const [name, schema] of Object.entries(theirs.properties ?? {})) {
    if (our.properties?.[name] || !our[keepsUnknown]) yield* losses(schema, our.properties?.[name], `${path}.${name}`);
  }
  for (const key of ['items', 'additionalProperties'])
    if (theirs[key]) yield* losses(theirs[key], our[key], `${path}[]`);
}

t.test("our schemas accept and keep every field that upstream's do", { skip: withoutUpstreamData }, async (t) => {
  const theirs = readAll(upstreamCrds);
  t.same(
    [...Object.keys(theirs), 'machinedisruptionbudgets.millwright.machine.sapcloud.io'].sort(),
    Object.keys(ours).sort(),
  );
  for (const [name, { spec }] of Object.entries(theirs)) {
    const [[their], [our]] = [spec.versions, ours[name].spec.versions];
    t.same([...losses(their.schema.openAPIV3Schema, our.schema.openAPIV3Schema, spec.names.kind)], [], name);
    t.same(ours[name].spec.names, spec.names);
    t.same(our.subresources ?? {}, their.subresources ?? {});
  }
});
