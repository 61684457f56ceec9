/** Finds a class and its secret data in the manifests that an operator would apply. */
import * as z from 'zod';
import { secretNamesOf } from '../../functions/runtime/cloud/class-secrets.ts';
import { readYamlFile } from '../../kube/client/yaml-file.ts';
import { type MachineClass, machineClassSchema } from '../../kube/kinds/machine-class.ts';
import type { SecretData } from '../../providers/driver.ts';
import { explain } from '../../providers/http/protocol.ts';

const metadata = z.looseObject({ name: z.string(), namespace: z.string().default('default') });
const classManifest = machineClassSchema
  .extend({ metadata, provider: z.string(), providerSpec: z.looseObject({}) })
  .loose();
const secretManifest = z.object({
  metadata,
  data: z.record(z.string(), z.string()).nullish(),
  stringData: z.record(z.string(), z.string()).nullish(),
});

interface Manifest {
  readonly kind?: unknown;
  readonly items?: Manifest[];
}

function readKind<T>(paths: readonly string[], kind: string, schema: z.ZodType<T>): T[] {
  return paths.flatMap((path) =>
    (readYamlFile(path) as Manifest[])
      .flatMap((document) => (Array.isArray(document.items) ? document.items : document))
      .filter((manifest) => manifest?.kind === kind)
      .map((manifest) => {
        const parsed = schema.safeParse(manifest);
        if (!parsed.success) throw new Error(`${path} has an invalid ${kind}: ${explain(parsed.error)}`);
        return parsed.data;
      }),
  );
}

export function readClass(paths: readonly string[], name: string | undefined): MachineClass {
  const classes = readKind(paths, 'MachineClass', classManifest);
  const [chosen, ...others] = classes.filter(({ metadata }) => metadata.name === (name ?? metadata.name));
  if (!chosen) throw new Error(`the files have no MachineClass${name ? ` named ${name}` : ''}`);
  if (others.length > 0) throw new Error('the files have several MachineClasses; pick one with --class');
  return chosen as unknown as MachineClass;
}

export function readSecrets(paths: readonly string[], machineClass: MachineClass): SecretData {
  const { namespace } = machineClass.metadata;
  const secrets = readKind(paths, 'Secret', secretManifest);
  const entries = secretNamesOf(machineClass).flatMap((name) => {
    const secret = secrets.find(({ metadata }) => metadata.name === name && metadata.namespace === namespace);
    if (!secret) throw new Error(`the files have no Secret ${namespace}/${name}, which the class names`);
    return [
      ...Object.entries(secret.data ?? {}).map(([key, value]) => [key, Buffer.from(value, 'base64')]),
      ...Object.entries(secret.stringData ?? {}).map(([key, value]) => [key, Buffer.from(value)]),
    ];
  });
  return Object.fromEntries(entries);
}
