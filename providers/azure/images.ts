/** Marketplace images, which are named by a URN and may come with terms to accept. */
import { LRUCache } from 'lru-cache';
import { minute } from '../../kube/kinds/duration.ts';
import { DriverError } from '../errors.ts';
import { type Arm, encodePath } from './arm.ts';
import type { ImageSpec } from './provider-spec.ts';
import { kinds } from './resources.ts';

export interface Plan {
  readonly name: string;
  readonly product: string;
  readonly publisher: string;
}

interface Image {
  readonly id: string;
  readonly properties?: { readonly plan?: Plan };
}

export function parseUrn(urn: string): Record<'publisher' | 'offer' | 'sku' | 'version', string> {
  const [publisher = '', offer = '', sku = '', version = ''] = urn.split(':');
  return { publisher, offer, sku, version };
}

export class Images {
  readonly #images = new LRUCache<string, Image>({ max: 1000, ttl: 10 * minute });
  readonly #accepted = new LRUCache<string, true>({ max: 1000, ttl: 10 * minute });

  async find(arm: Arm, urn: string): Promise<Image> {
    const key = [arm.session.account, arm.essentials.location, urn].join('/');
    const image = this.#images.get(key) ?? (await readImage(arm, urn));
    if (!image)
      throw new DriverError('NotFound', `ImageNotFound: there is no image ${urn} in ${arm.essentials.location}`);
    this.#images.set(key, image, { noUpdateTTL: true });
    return image;
  }

  /** The plan that a VM must name to use the image, once its terms are accepted. */
  async purchase(arm: Arm, { urn, skipMarketplaceAgreement }: ImageSpec): Promise<Plan | undefined> {
    const plan = urn && !skipMarketplaceAgreement ? (await this.find(arm, urn)).properties?.plan : undefined;
    if (!plan) return undefined;
    const key = `${arm.session.account}/${urn}`;
    if (!this.#accepted.has(key)) {
      await acceptTerms(arm, plan);
      this.#accepted.set(key, true);
    }
    return { name: plan.name, product: plan.product, publisher: plan.publisher };
  }
}

async function readImage(arm: Arm, urn: string): Promise<Image | undefined> {
  const { publisher, offer, sku, version } = parseUrn(urn);
  const versions = encodePath(
    ...['subscriptions', arm.session.subscription, 'providers', 'Microsoft.Compute'],
    ...['locations', arm.essentials.location, 'publishers', publisher, 'artifacttypes', 'vmimage'],
    ...['offers', offer, 'skus', sku, 'versions'],
  );
  const call = {
    what: 'read the image',
    service: 'virtual_machine_image_get',
    query: { 'api-version': kinds.VM.version },
  };
  let exact: string | undefined = version;
  // A VM may ask for `latest`, but no image can be read by that name.
  if (version.toLowerCase() === 'latest') {
    const all = (await arm.read<{ name: string }[]>({ ...call, path: versions })) ?? [];
    exact = all.map(({ name }) => name).sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))[0];
  }
  return exact ? arm.read<Image>({ ...call, path: versions + encodePath(exact) }) : undefined;
}

async function acceptTerms(arm: Arm, { publisher, product, name }: Plan): Promise<void> {
  const path = encodePath(
    ...['subscriptions', arm.session.subscription, 'providers', 'Microsoft.MarketplaceOrdering'],
    ...['offerTypes', 'virtualmachine', 'publishers', publisher, 'offers', product, 'plans', name],
    ...['agreements', 'current'],
  );
  const query = { 'api-version': '2021-01-01' };
  const terms = await arm.read<{ properties?: { accepted?: boolean } }>({
    what: "read the image's terms",
    service: 'market_place_agreement_get',
    path,
    query,
  });
  if (!terms)
    throw new DriverError('NotFound', `NotFound: there are no marketplace terms for ${publisher}:${product}:${name}`);
  if (terms.properties?.accepted) return;
  const json = { ...terms, properties: { ...terms.properties, accepted: true } };
  await arm.send({
    what: "accept the image's terms",
    service: 'market_place_agreement_create',
    action: 'write',
    method: 'PUT',
    path,
    query,
    json,
  });
}
