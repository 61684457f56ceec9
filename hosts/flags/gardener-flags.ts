import type { Option } from 'commander';
import { defaultPlaceholderImage } from '../../kube/rules/placeholder.ts';
import { flag } from './values.ts';

export interface GardenerValues {
  readonly placeholderImage: string;
}

export function placeholderImageFlag(): Option {
  return flag('--placeholder-image <image>', "the idle container in upstream's Deployment").default(
    defaultPlaceholderImage,
  );
}
