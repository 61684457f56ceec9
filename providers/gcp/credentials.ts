/** Reads the credentials in a class's Secret. Google's formats can name any file, URL or command, and ours may not. */
import * as z from 'zod';
import type { SecretData } from '../driver.ts';
import { DriverError } from '../errors.ts';
import { requireSecretValue, secretValue } from '../shared/secret-keys.ts';

/** Older projects have a domain in front. */
export const projectId = /^([a-z0-9][a-z0-9.-]{0,252}:)?[a-z0-9][a-z0-9-]{0,62}$/;

const unused = z.string().optional();
const exactly = (value: string): z.ZodType<string> => z.string().trim().pipe(z.literal(value));

const serviceAccount = z.strictObject({
  type: z.literal('service_account'),
  project_id: z.string().optional(),
  client_email: z.string().min(1),
  private_key: z.string().min(1),
  private_key_id: z.string().optional(),
  client_id: unused,
  auth_uri: unused,
  token_uri: unused,
  auth_provider_x509_cert_url: unused,
  client_x509_cert_url: unused,
  universe_domain: unused,
});

const impersonationUrl =
  /^(https:\/\/iamcredentials\.googleapis\.com\/v1\/projects\/-\/serviceAccounts\/[\w.@%+-]{1,160}:generateAccessToken)?$/;

const externalAccount = z.object({
  type: z.literal('external_account'),
  project_id: z.string().optional(),
  audience: z.string().min(1),
  token_url: exactly('https://sts.googleapis.com/v1/token'),
  subject_token_type: exactly('urn:ietf:params:oauth:token-type:jwt'),
  credential_source: z.object({ file: exactly('/var/run/secrets/gardener.cloud/workload-identity/token') }),
  service_account_impersonation_url: z.string().regex(impersonationUrl, "must be Google's own").optional(),
});

const account = z.discriminatedUnion('type', [serviceAccount, externalAccount]);

export type Account = z.output<typeof account>;

export function readCredentials(secret: SecretData): { readonly account: Account; readonly project: string } {
  const json = requireSecretValue(secret, 'serviceAccountJSON', 'serviceaccount.json', 'credentialsConfig');
  const parsed = account.safeParse(parseJson(json));
  if (!parsed.success) {
    const problems = parsed.error.issues.map(({ path, message }) => [...path, ` ${message}`].join(':').trim());
    throw new DriverError(
      'InvalidArgument',
      `the credentials in the class's Secret are refused: ${problems.join('; ')}`,
    );
  }
  const project = parsed.data.project_id || secretValue(secret, 'projectID') || '';
  if (projectId.test(project)) return { account: parsed.data, project };
  throw new DriverError(
    'InvalidArgument',
    "the class's Secret needs a valid project_id in its credentials, or projectID",
  );
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message would quote the key.
    throw new DriverError('InvalidArgument', "the credentials in the class's Secret are not JSON");
  }
}
