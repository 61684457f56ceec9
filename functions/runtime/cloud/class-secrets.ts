import { LRUCache } from 'lru-cache';
import { minute } from '../../../kube/kinds/duration.ts';
import type { MachineClass } from '../../../kube/kinds/machine-class.ts';
import { Secrets } from '../../../kube/kinds/resources.ts';
import type { SecretData } from '../../../providers/driver.ts';
import type { Pass } from '../pass.ts';

/** By their base64, so that a burst of passes holds one copy of a class's user data. Nobody may change them. */
const decoded = new LRUCache<string, Buffer>({
  max: 1000,
  maxSize: 8 * 2 ** 20,
  sizeCalculation: ({ length }) => length + 1,
  ttl: minute,
  memoMethod: (base64) => Buffer.from(base64, 'base64'),
});

/** Credentials come last. A Secret in another namespace may be another tenant's, so it is left out. */
export function secretNamesOf({ metadata, secretRef, credentialsSecretRef }: MachineClass): string[] {
  return [secretRef, credentialsSecretRef].flatMap((reference) =>
    reference?.name && (reference.namespace || metadata.namespace) === metadata.namespace ? [reference.name] : [],
  );
}

/** The data of the class's Secrets as one map, in which credentials win. A missing Secret adds nothing. */
export async function readSecretData(pass: Pass, machineClass: MachineClass): Promise<SecretData> {
  const { namespace } = machineClass.metadata;
  const secrets = await Promise.all(
    secretNamesOf(machineClass).map((name) => pass.reuse(Secrets, { namespace, name })),
  );
  const entries = secrets.flatMap((secret) => Object.entries(secret?.data ?? {}));
  return Object.fromEntries(entries.map(([key, value]) => [key, decoded.memo(value)]));
}
