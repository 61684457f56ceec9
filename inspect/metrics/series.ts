import { AggregatorRegistry } from 'prom-client';
import type { MetricLabels } from '../../queue/ports.ts';

export interface Sample {
  readonly labels: MetricLabels;
  readonly value: number;
  /** For the parts of a histogram: the family's name with `_bucket`, `_sum` or `_count`. */
  readonly metricName?: string;
}

export interface Family {
  readonly name: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  readonly help: string;
  readonly values: readonly Sample[];
}

export function gauge(name: string, help: string, values: readonly Sample[]): Family {
  return { name, type: 'gauge', help, values };
}

export function only(value: number): Sample[] {
  return [{ labels: {}, value }];
}

/** Prometheus' text format. Of samples with the same labels, which would fail a scrape, the first is kept. */
export function exposition(families: readonly Family[]): Promise<string> {
  return AggregatorRegistry.aggregate([families.map((family) => ({ ...family, aggregator: 'first' }))]).metrics();
}
