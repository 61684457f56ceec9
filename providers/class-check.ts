/** What admission can say of a class without its Secret and without loading a cloud's SDK. */
import type { MachineClass } from '../kube/kinds/machine-class.ts';
import { reviewSpec, type SpecProblem } from './aws/provider-spec.ts';
import { awsProvider } from './aws/settings.ts';

export interface ClassReview {
  readonly problems: SpecProblem[];
  readonly warnings: string[];
}

/** `knownProviders` are those added by `--provider`. Their `providerSpec` is theirs to judge. */
export function checkClass(
  { provider, providerSpec }: Pick<MachineClass, 'provider' | 'providerSpec'>,
  knownProviders: readonly string[],
): ClassReview {
  if (provider === awsProvider) return reviewSpec(providerSpec);
  if (provider && knownProviders.includes(provider)) return { problems: [], warnings: [] };
  const cause = provider ? `there is no driver for the provider ${JSON.stringify(provider)}` : 'provider is not set';
  const known = [...new Set([awsProvider, ...knownProviders])].join(', ');
  return { problems: [], warnings: [`${cause}, so this class's machines will wait (known providers: ${known})`] };
}
