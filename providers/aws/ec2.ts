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
import type { Clock, Meter } from '../../queue/ports.ts';
import type { ClassRequest } from '../driver.ts';
import { Deferred, DriverError, hasCode } from '../errors.ts';
import { metered } from '../shared/api-meter.ts';
import type { Buckets, Claim, Limit } from '../shared/rate-limit.ts';
import { isHangUp, isThrottle, toDriverError } from './errors.ts';
import type { SetUpStep } from './instances.ts';
import type { Session } from './sessions.ts';
import { type Action, type AwsSettings, defaultLimits } from './settings.ts';

export interface AwsServices {
  readonly settings: AwsSettings;
  readonly meter: Meter;
  readonly clock: Clock;
  /** Without them, nothing is limited. */
  readonly buckets: Buckets | undefined;
}

export interface Caller {
  readonly request: ClassRequest;
  readonly claim: Claim;
  readonly session: Session;
  readonly region: string;
}

type Send<T> = (options: { abortSignal: AbortSignal }) => Promise<T>;

const largestPage = 1000;

function unlessNotFound(error: unknown): undefined {
  if (!hasCode(error, 'NotFound')) throw error;
}

export class Ec2 {
  readonly region: string;
  /** The account and region, which is what AWS limits and names things by. */
  readonly scope: string;
  readonly #services: AwsServices;
  readonly #request: ClassRequest;
  readonly #client: EC2Client;
  #claim: Claim;

  constructor(services: AwsServices, { request, claim, session, region }: Caller) {
    this.region = region;
    this.scope = `aws:${session.account}:${region}`;
    this.#services = services;
    this.#request = request;
    this.#client = session.client;
    this.#claim = claim;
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
    return page?.instances.find(({ InstanceId }) => InstanceId === id);
  }

  /** All of them or an error, never some. */
  async instances(Filters: Filter[]): Promise<Instance[]> {
    const found = new Map<string | undefined, Instance>();
    const tokens = new Set<string>();
    let NextToken: string | undefined;
    for (;;) {
      const { instances, next } = await this.#page({ Filters, MaxResults: largestPage, NextToken });
      for (const instance of instances) found.set(instance.InstanceId, instance);
      if (!next) return [...found.values()];
      if (tokens.has(next)) throw new DriverError('Unavailable', 'DescribeInstances: the pages go round in a circle');
      tokens.add(next);
      NextToken = next;
    }
  }

  async #page(input: DescribeInstancesRequest): Promise<{ instances: Instance[]; next: string | undefined }> {
    const command = new DescribeInstancesCommand(input);
    const page = await this.#send('DescribeInstances', (options) => this.#client.send(command, options));
    // The SDK reads an empty body, or a proxy's page, as a success with nothing in it. EC2 always sends the list.
    if (!page.Reservations) throw new DriverError('Unavailable', 'DescribeInstances: the answer has no list');
    return { instances: page.Reservations.flatMap(({ Instances }) => Instances ?? []), next: page.NextToken };
  }

  /** EC2 closes idle connections, at times just as one is reused. A read that meets that gets a second try. */
  async #send<T>(action: Action, send: Send<T>, mayRepeat = action.startsWith('Describe')): Promise<T> {
    const { settings, meter, buckets } = this.#services;
    const bucket = `${this.scope}:${action}`;
    const limit = settings.limits?.[action] ?? defaultLimits[action];
    await this.#takeToken(action, bucket, limit);
    try {
      return await metered(meter, { provider: 'aws', service: action }, () =>
        send({ abortSignal: this.#request.signal }),
      );
    } catch (error) {
      if (mayRepeat && isHangUp(error)) return this.#send(action, send, false);
      // Whether or not Redis hears of it, the caller must learn what AWS said.
      if (isThrottle(error)) await Promise.allSettled([buckets?.slowDown(bucket, limit)]);
      throw toDriverError(action, error, this.#request);
    }
  }

  async #takeToken(action: Action, bucket: string, limit: Limit): Promise<void> {
    // Only the bucket that every operation draws on needs a reserve; the others would lose part of their burst to it.
    const priority = action === 'DescribeInstances' ? this.#claim.priority : 'urgent';
    const waitMs = await this.#services.buckets?.take(bucket, limit, { ...this.#claim, priority }).catch((cause) => {
      throw new DriverError('Unavailable', `the rate limit of ${action} cannot be read`, { cause, inDoubt: false });
    });
    if (waitMs) throw new Deferred(`${action} is limited to ${limit.perSecond} a second in ${this.region}`, waitMs);
    if (this.#claim.priority === 'routine') this.#claim = { ...this.#claim, priority: 'follow-up' };
  }
}
