import { aws } from './aws/descriptor.ts';
import { azure } from './azure/descriptor.ts';
import type { Descriptor } from './descriptor.ts';
import { gcp } from './gcp/descriptor.ts';
import { openStack } from './openstack/descriptor.ts';

/** The built-in providers. A new cloud needs its folder and an entry here. */
export const clouds: readonly Descriptor[] = [aws, gcp, azure, openStack];
