import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import type { Option } from 'commander';
import { clouds } from '../../providers/clouds.ts';
import type { CloudSettings, Descriptor } from '../../providers/descriptor.ts';
import type { HttpProvider } from '../../providers/http/driver.ts';
import type { ProviderOptions } from '../../providers/registry.ts';
import { parseEndpoint } from '../../providers/shared/endpoint.ts';
import type { Limit } from '../../providers/shared/rate-limit.ts';
import { durationFlag, expect, flag, listFlag } from './values.ts';

export interface ProviderValues {
  readonly provider?: string[];
  readonly providerToken?: string[];
  readonly providerCa?: string[];
  readonly providerClientCert?: string[];
  readonly providerClientKey?: string[];
  readonly tokenDir?: string;
}

export type { ProviderOptions };

/** Tokens and URLs are checked later, because commander would quote a bad one, secret and all. */
export function providerFlags(): Option[] {
  return [
    listFlag('--provider <name=url>', 'a provider that speaks our HTTP protocol; may be repeated', String),
    listFlag('--provider-token <name=token>', 'the bearer token for that provider', String),
    listFlag('--provider-ca <name=file>', "the authority that signed that provider's certificate", String),
    listFlag('--provider-client-cert <name=file>', 'our certificate for that provider', String),
    listFlag('--provider-client-key <name=file>', "that certificate's key", String),
    ...clouds.flatMap((cloud) => {
      const { endpoints, rateLimit, readLag } = cloudFlags(cloud);
      return [...endpoints.values(), rateLimit, readLag];
    }),
  ];
}

function cloudFlags(cloud: Descriptor): { endpoints: Map<string, Option>; rateLimit: Option; readLag: Option } {
  const prefix = `--${cloud.name.toLowerCase()}`;
  const endpoints = Object.entries(cloud.endpoints);
  return {
    endpoints: new Map(endpoints.map(([key, help]) => [key, flag(`${prefix}-${key} <url>`, help)])),
    rateLimit: listFlag(`${prefix}-rate-limit <action=rate[:burst]>`, 'requests a second for each account', (text) =>
      parseLimit(cloud, text),
    ),
    readLag: durationFlag(`${prefix}-read-lag`, 'how long a new VM may be missing from reads', cloud.readLagMs),
  };
}

export function readProviderOptions(values: ProviderValues): ProviderOptions {
  return {
    providers: readProviders(values),
    clouds: Object.fromEntries(clouds.map((cloud) => [cloud.name, readCloudSettings(cloud, values)])),
  };
}

function readCloudSettings(cloud: Descriptor, values: ProviderValues): CloudSettings {
  const read = <T>(option: Option): T | undefined => Reflect.get(values, option.attributeName());
  const { endpoints, rateLimit, readLag } = cloudFlags(cloud);
  const urls = [...endpoints].flatMap(([key, option]) => {
    const url = read<string>(option);
    return url ? [[key, blaming(`--${option.name()}`, () => parseEndpoint(url))]] : [];
  });
  return {
    endpoints: Object.fromEntries(urls),
    limits: { ...cloud.limits, ...Object.fromEntries(read<[string, Limit][]>(rateLimit) ?? []) },
    readLagMs: read(readLag) ?? cloud.readLagMs,
    tokenDir: values.tokenDir,
  };
}

function parseLimit({ limits }: Descriptor, text: string): [string, Limit] {
  const [, name, rate, burst] = /^([\w.-]+)=(\d{1,6}(?:\.\d{1,3})?)(?::(\d{1,6}))?$/.exec(text) ?? [];
  const actions = Object.keys(limits);
  const action = actions.find((each) => each === name);
  expect(action, `Give ACTION=RATE or ACTION=RATE:BURST, where ACTION is one of ${actions.join(', ')}.`);
  const limit = { perSecond: Number(rate), burst: Number(burst ?? limits[action]?.burst) };
  expect(limit.perSecond > 0 && limit.burst > 0, 'The rate and the burst must be above 0.');
  return [action, limit];
}

function readProviders(values: ProviderValues): HttpProvider[] {
  const urls = byName('--provider', values.provider);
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
