import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import type { Option } from 'commander';
import { type Action, awsProvider, defaultLimits, defaultReadLag } from '../../providers/aws/settings.ts';
import type { HttpProvider } from '../../providers/http/driver.ts';
import type { DriverOptions } from '../../providers/registry.ts';
import { parseEndpoint } from '../../providers/shared/endpoint.ts';
import type { Limit } from '../../providers/shared/rate-limit.ts';
import { durationFlag, expect, flag, listFlag } from './values.ts';

export interface ProviderValues {
  readonly provider?: string[];
  readonly providerToken?: string[];
  readonly providerCa?: string[];
  readonly providerClientCert?: string[];
  readonly providerClientKey?: string[];
  readonly awsEndpoint?: string;
  readonly awsStsEndpoint?: string;
  readonly awsRateLimit?: [Action, Limit][];
  readonly awsReadLag: number;
  readonly tokenDir?: string;
}

export type ProviderOptions = Pick<DriverOptions, 'providers' | 'aws'>;

/** Tokens and URLs are checked later, because commander would quote a bad one, secret and all. */
export function providerFlags(): Option[] {
  return [
    listFlag('--provider <name=url>', 'a provider that speaks our HTTP protocol; may be repeated', String),
    listFlag('--provider-token <name=token>', 'the bearer token for that provider', String),
    listFlag('--provider-ca <name=file>', "the authority that signed that provider's certificate", String),
    listFlag('--provider-client-cert <name=file>', 'our certificate for that provider', String),
    listFlag('--provider-client-key <name=file>', "that certificate's key", String),
    flag('--aws-endpoint <url>', 'where EC2 and STS are, if not at the usual address'),
    flag('--aws-sts-endpoint <url>', 'where STS is (default: --aws-endpoint)'),
    listFlag('--aws-rate-limit <action=rate[:burst]>', 'requests a second for each account and region', parseLimit),
    durationFlag('--aws-read-lag', 'how long a new instance may be missing from reads', defaultReadLag),
  ];
}

export function readProviderOptions(values: ProviderValues): ProviderOptions {
  const { awsEndpoint, awsStsEndpoint, awsRateLimit = [], awsReadLag, tokenDir } = values;
  return {
    providers: readProviders(values),
    aws: {
      endpoint: awsEndpoint ? blaming('--aws-endpoint', () => parseEndpoint(awsEndpoint)) : undefined,
      stsEndpoint: awsStsEndpoint ? blaming('--aws-sts-endpoint', () => parseEndpoint(awsStsEndpoint)) : undefined,
      limits: Object.fromEntries(awsRateLimit),
      readLagMs: awsReadLag,
      tokenDir,
    },
  };
}

function parseLimit(text: string): [Action, Limit] {
  const [, name, rate, burst] = /^(\w+)=(\d{1,6}(?:\.\d{1,3})?)(?::(\d{1,6}))?$/.exec(text) ?? [];
  const actions = Object.keys(defaultLimits) as Action[];
  const action = actions.find((each) => each === name);
  expect(action, `Give ACTION=RATE or ACTION=RATE:BURST, where ACTION is one of ${actions.join(', ')}.`);
  const limit = { perSecond: Number(rate), burst: Number(burst ?? defaultLimits[action].burst) };
  expect(limit.perSecond > 0 && limit.burst > 0, 'The rate and the burst must be above 0.');
  return [action, limit];
}

function readProviders(values: ProviderValues): HttpProvider[] {
  const urls = byName('--provider', values.provider);
  if (urls.has(awsProvider)) throw new Error(`--provider: ${awsProvider} is built in; --aws-endpoint moves it`);
  const tokens = byName('--provider-token', values.providerToken, urls);
  const cas = byName('--provider-ca', values.providerCa, urls);
  const certs = byName('--provider-client-cert', values.providerClientCert, urls);
  const keys = byName('--provider-client-key', values.providerClientKey, urls);

  return [...urls].map(([name, address]) =>
    blaming(`--provider ${name}`, () => {
      const url = parseEndpoint(address);
      const token = tokens.get(name);
      if (token && !/^[!-~]+$/.test(token)) throw new Error('its token must be printable ASCII without spaces');
      const [ca, cert, key] = [cas, certs, keys].map((files) => readIfGiven(files.get(name)));
      if (!cert !== !key) throw new Error('a client certificate and its key go together');
      if ((ca || cert) && url.protocol !== 'https:') throw new Error('certificates need an https URL');
      // A key that does not fit would otherwise fail every call, instead of the start.
      if (cert) createSecureContext({ cert, key });
      return { name, url, token, tls: { ca, cert, key } };
    }),
  );
}

function byName(flagName: string, pairs: string[] = [], providers?: Map<string, string>): Map<string, string> {
  const values = new Map<string, string>();
  for (const pair of pairs.filter(Boolean)) {
    const [, name, value] = /^([^=]+)=(.+)$/s.exec(pair) ?? [];
    if (!name || !value) throw new Error(`${flagName} takes NAME=VALUE`);
    if (providers && !providers.has(name)) throw new Error(`${flagName} has a name that no --provider has`);
    values.set(name, value);
  }
  return values;
}

function readIfGiven(path: string | undefined): Buffer | undefined {
  return path === undefined ? undefined : readFileSync(path);
}

function blaming<T>(flagName: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new Error(`${flagName}: ${(error as Error).message}`, { cause: error });
  }
}
