/** What admission can say of a class without its Secret and without loading a cloud's SDK. */
import type { MachineClass } from '../kube/kinds/machine-class.ts';
import { clouds } from './clouds.ts';
import type { ClassReview } from './descriptor.ts';

/** `httpProviders` are those added by `--provider`. Their `providerSpec` is theirs to judge. */
export function checkClass(
  { provider, providerSpec }: Pick<MachineClass, 'provider' | 'providerSpec'>,
  httpProviders: readonly string[],
): ClassReview {
  if (provider && httpProviders.includes(provider)) return { problems: [], warnings: [] };
  const cloud = clouds.find(({ name }) => name === provider);
  if (cloud) return cloud.checkClass(providerSpec);
  const cause = provider ? `there is no driver for the provider ${JSON.stringify(provider)}` : 'provider is not set';
  const known = [...new Set([...clouds.map(({ name }) => name), ...httpProviders])].join(', ');
  return { problems: [], warnings: [`${cause}, so this class's machines will wait (known providers: ${known})`] };
}
