import type { Option } from 'commander';
import type { DriverOptions } from '../../providers/registry.ts';
import { expect, listFlag } from './flags/values.ts';

export interface ProviderValues {
  readonly provider?: { name: string; url: URL }[];
}

export type ProviderOptions = Pick<DriverOptions, 'providers'>;

export function providerFlags(): Option[] {
  return [
    listFlag('--provider <name=url>', 'a provider that speaks our HTTP protocol; may be repeated', (text) => {
      const [, name, url] = /^([^=]+)=(.+)$/.exec(text) ?? [];
      expect(name && url && URL.canParse(url), 'Give NAME=URL.');
      return { name, url: new URL(url) };
    }),
  ];
}

export function readProviderOptions({ provider = [] }: ProviderValues): ProviderOptions {
  return { providers: provider };
}
