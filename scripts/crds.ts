import { mkdir, writeFile } from 'node:fs/promises';
import { stringify } from 'yaml';
import { customResourceDefinitions } from '../kube/kinds/crds.ts';

const notice = '# Made by `npm run crds` from the schemas in kube/kinds/. Edit those.\n';

await mkdir('deploy/crds', { recursive: true });
for (const definition of customResourceDefinitions()) {
  const yaml = stringify(definition, { aliasDuplicateObjects: false, lineWidth: 120 });
  await writeFile(`deploy/crds/${definition.metadata.name}.yaml`, notice + yaml);
}
