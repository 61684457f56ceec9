/** The EC2 requests of one driver call: each is rate-limited, measured, and fails with a coded error. */
import {
  AssignIpv6AddressesCommand,
  DescribeImagesCommand,
  DescribeInstancesCommand,
  type DescribeInstancesRequest,
  type EC2Client,
  type Filter,
  type Image,
  type Instance,
  ModifyNetworkInterfaceAttributeCommand,
  RunInstancesCommand,
  type RunInstancesRequest,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import { DriverError, hasCode } from '../errors.ts';
import { type Caller, CloudApi } from '../shared/cloud-api.ts';
import { allPages, type Page } from '../shared/pages.ts';
import { isHangUp, toDriverError } from './errors.ts';
import type { SetUpStep } from './instances.ts';
import type { SendOptions } from './request-handler.ts';
import type { Session } from './sessions.ts';
import type { Action, AwsServices } from './settings.ts';

type Send<T> = (options: SendOptions) => Promise<T>;

const largestPage = 500;

/** A list holds every instance at once, and EC2 says far more of each than is read. */
function essentials(instance: Instance): Instance {
  const { InstanceId, State, Tags, ClientToken, PrivateDnsName, PrivateIpAddress } = instance;
  const NetworkInterfaces = instance.NetworkInterfaces?.map(
    ({ NetworkInterfaceId, InterfaceType, SourceDestCheck, Attachment, Ipv6Prefixes }) => ({
      NetworkInterfaceId,
      InterfaceType,
      SourceDestCheck,
      Attachment,
      Ipv6Prefixes,
    }),
  );
  return { InstanceId, State, Tags, ClientToken, PrivateDnsName, PrivateIpAddress, NetworkInterfaces };
}

function unlessNotFound(error: unknown): undefined {
  if (!hasCode(error, 'NotFound')) throw error;
}

export class Ec2 {
  readonly region: string;
  /** The account and region, which is what AWS limits and names things by. */
  readonly scope: string;
  readonly #request: Caller['request'];
  readonly #client: EC2Client;
  readonly #api: CloudApi<Action>;

  constructor(services: AwsServices, session: Session, region: string, caller: Pick<Caller, 'request' | 'priority'>) {
    this.region = region;
    this.scope = `${session.account}:${region}`;
    this.#request = caller.request;
    this.#client = session.client;
    this.#api = new CloudApi(services, { ...caller, provider: 'aws', scope: this.scope });
  }

  async image(id: string): Promise<Image | undefined> {
    const command = new DescribeImagesCommand({ ImageIds: [id] });
    return (await this.#send('DescribeImages', (options) => this.#client.send(command, options))).Images?.[0];
  }

  async launch(input: RunInstancesRequest): Promise<Instance> {
    const command = new RunInstancesCommand(input);
    return (await this.#send('RunInstances', (options) => this.#client.send(command, options))).Instances?.[0] ?? {};
  }

  /** Says whether EC2 knew the instance. */
  async terminate(id = ''): Promise<boolean> {
    const command = new TerminateInstancesCommand({ InstanceIds: [id] });
    const sent = this.#send('TerminateInstances', (options) => this.#client.send(command, options));
    return (await sent.catch(unlessNotFound)) !== undefined;
  }

  async setUp(step: SetUpStep): Promise<void> {
    const NetworkInterfaceId = step.interfaceId;
    if (step.kind === 'assign-prefixes') {
      const command = new AssignIpv6AddressesCommand({ NetworkInterfaceId, Ipv6PrefixCount: step.count });
      await this.#send('AssignIpv6Addresses', (options) => this.#client.send(command, options));
    } else {
      const SourceDestCheck = { Value: false };
      const command = new ModifyNetworkInterfaceAttributeCommand({ NetworkInterfaceId, SourceDestCheck });
      await this.#send('ModifyNetworkInterfaceAttribute', (options) => this.#client.send(command, options));
    }
  }

  /** In any state. */
  async instance(id: string): Promise<Instance | undefined> {
    const page = await this.#page({ InstanceIds: [id] }).catch(unlessNotFound);
    return page?.items.find(({ InstanceId }) => InstanceId === id);
  }

  /** All of them or an error, never some. */
  async instances(Filters: Filter[]): Promise<Instance[]> {
    const found = await allPages('DescribeInstances', (NextToken) =>
      this.#page({ Filters, MaxResults: largestPage, NextToken }),
    );
    // Order is not stable between pages, so an instance may be on two.
    return [...new Map(found.map((instance) => [instance.InstanceId, instance])).values()];
  }

  async #page(input: DescribeInstancesRequest): Promise<Page<Instance>> {
    const command = new DescribeInstancesCommand(input);
    const page = await this.#send('DescribeInstances', (options) => this.#client.send(command, options));
    // The SDK reads an empty body, or a proxy's page, as a success with nothing in it. EC2 always sends the list.
    if (!page.Reservations) throw new DriverError('Unavailable', 'DescribeInstances: the answer has no list');
    return {
      items: page.Reservations.flatMap(({ Instances }) => Instances ?? []).map(essentials),
      next: page.NextToken,
    };
  }

  /** EC2 closes idle connections, at times just as one is reused. A read that meets that gets a second try. */
  #send<T>(action: Action, send: Send<T>): Promise<T> {
    const { signal, checkDeadline } = this.#request;
    const once = (): Promise<T> => send({ abortSignal: signal, checkDeadline });
    const request = (): Promise<T> =>
      once()
        .catch((error: unknown) => (action.startsWith('Describe') && isHangUp(error) ? once() : Promise.reject(error)))
        .catch((error: unknown) => Promise.reject(toDriverError(action, error, signal)));
    return this.#api.call(action, request, action === 'DescribeInstances' ? undefined : 'urgent');
  }
}
