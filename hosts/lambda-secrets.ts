/** A function's environment is small, and anybody who may describe the function can read it, so secrets live here. */
import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { parseYaml } from '../kube/client/yaml-file.ts';

const timeoutMs = 5000;
const client = new SecretsManagerClient();

export async function readSecret(id: string): Promise<Uint8Array> {
  try {
    const command = new GetSecretValueCommand({ SecretId: id });
    const { SecretBinary, SecretString } = await client.send(command, { abortSignal: AbortSignal.timeout(timeoutMs) });
    return SecretBinary ?? Buffer.from(SecretString ?? '');
  } catch (error) {
    throw new Error(`cannot read the secret ${id}: ${(error as Error).message}`, { cause: error });
  }
}

/** Turns a secret such as `{"token": "…", "namespace": ["a", "b"]}` into a command line. */
export async function readFlags(id: string): Promise<string[]> {
  const [settings] = parseYaml(await readSecret(id), `the secret ${id}`);
  if (typeof settings !== 'object' || !settings || Array.isArray(settings)) {
    throw new Error(`the secret ${id} must map the names of flags to their values`);
  }
  // Two words for each, since the complaint about an unknown flag repeats the whole word.
  return Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value ?? '')]);
}
