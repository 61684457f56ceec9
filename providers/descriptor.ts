/** All that the rest of the program knows of a built-in cloud. Importing a descriptor loads no SDK. */
import type { Clock, Meter } from '../queue/ports.ts';
import type { Driver } from './driver.ts';
import type { CreateLimits } from './shared/create-limits.ts';
import type { Buckets, Limit } from './shared/rate-limit.ts';

export interface ClassReview {
  readonly problems: { readonly field: string; readonly message: string }[];
  readonly warnings: string[];
}

/** From the operator's flags, and out of any class's reach. */
export interface CloudSettings<Endpoint extends string = string, Action extends string = string> {
  readonly endpoints: Partial<Record<Endpoint, URL>>;
  readonly limits: Readonly<Record<Action, Limit>>;
  readonly readLagMs: number;
  readonly tokenDir?: string | undefined;
}

export interface CloudServices<Endpoint extends string = string, Action extends string = string> {
  readonly settings: CloudSettings<Endpoint, Action>;
  readonly meter: Meter;
  readonly clock: Clock;
  /** Without them, nothing is rate-limited. */
  readonly buckets?: Buckets | undefined;
  readonly createLimits?: CreateLimits | undefined;
}

export interface Descriptor<Endpoint extends string = string, Action extends string = string> {
  /** As a class's `provider` spells it. In lower case, it starts each of the cloud's flags. */
  readonly name: string;
  /** The help text of each `--NAME-KEY <url>`. */
  readonly endpoints: Readonly<Record<Endpoint, string>>;
  /** The defaults of `--NAME-rate-limit`. */
  readonly limits: Readonly<Record<Action, Limit>>;
  /** The default of `--NAME-read-lag`. */
  readonly readLagMs: number;
  checkClass(providerSpec: unknown): ClassReview;
  load(services: CloudServices<Endpoint, Action>): Promise<Driver>;
}
