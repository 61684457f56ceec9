import type { Meter, MetricLabels } from '../ports.ts';
import type { RedisClient } from './connection.ts';
import { redisKey, scopeOf } from './keys.ts';

/** Upper bounds in seconds: Prometheus's defaults, and a few more for waits. */
export const bucketBounds = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300] as const;

export interface Sample {
  readonly name: string;
  readonly labels: MetricLabels;
  readonly value: number;
}

export interface Histogram {
  readonly name: string;
  readonly labels: MetricLabels;
  /** Observations in each of `bucketBounds` and then beyond the last; not cumulative. */
  readonly counts: number[];
  sum: number;
}

export interface Measurements {
  readonly counters: Sample[];
  readonly gauges: Sample[];
  readonly histograms: Histogram[];
}

type Field = [name: string, labels: MetricLabels, part?: number | 'sum'];

/** Gathers measurements in memory, and adds them to the pool's in Redis when flushed. */
export class RedisMeter implements Meter {
  readonly #redis: RedisClient;
  readonly #counters = new Map<string, number>();
  readonly #histograms = new Map<string, number>();
  readonly #gauges = new Map<string, number>();

  constructor(redis: RedisClient) {
    this.#redis = redis;
  }

  count(name: string, labels: MetricLabels = {}, by = 1): void {
    add(this.#counters, [name, labels], by);
  }

  observe(name: string, labels: MetricLabels, seconds: number): void {
    add(this.#histograms, [name, labels, bucketBounds.filter((bound) => bound < seconds).length], 1);
    add(this.#histograms, [name, labels, 'sum'], seconds);
  }

  set(name: string, labels: MetricLabels, value: number): void {
    this.#gauges.set(fieldText([name, labels]), value);
  }

  /** What cannot be written is dropped: a gap in a graph is better than a worker that fills up. */
  async flush(): Promise<void> {
    const writes = [
      ...[...this.#counters].map(([field, by]) => this.#redis.hincrbyfloat(redisKey.counters, canonical(field), by)),
      ...[...this.#histograms].map(([field, by]) =>
        this.#redis.hincrbyfloat(redisKey.histograms, canonical(field), by),
      ),
      ...[...this.#gauges].map(([field, value]) => this.#redis.hset(redisKey.gauges, field, value)),
    ];
    for (const buffer of [this.#counters, this.#histograms, this.#gauges]) buffer.clear();
    await Promise.allSettled(writes);
  }

  /** Drops the series of each namespace that has no key left on the schedule. */
  async forgetDeparted(): Promise<void> {
    const hashes = [redisKey.counters, redisKey.gauges, redisKey.histograms];
    const fields = await Promise.all(hashes.map((hash) => this.#redis.hkeys(hash)));
    const namespaceOf = (field: string): string | undefined => (JSON.parse(field) as Field)[1].namespace;
    if (!fields.flat().some(namespaceOf)) return;
    const present = new Set<string | undefined>((await this.#redis.hkeys(redisKey.entries)).map(scopeOf)).add(
      undefined,
    );
    for (const [index, hash] of hashes.entries()) {
      const departed = fields[index]?.filter((field) => !present.has(namespaceOf(field))) ?? [];
      await Promise.all(departed.map((field) => this.#redis.hdel(hash, field)));
    }
  }

  async read(): Promise<Measurements> {
    const fieldsOf = async (key: string): Promise<[Field, number][]> =>
      Object.entries(await this.#redis.hgetall(key)).map(([field, value]) => [JSON.parse(field), Number(value)]);
    const samplesOf = async (key: string): Promise<Sample[]> =>
      (await fieldsOf(key)).map(([[name, labels], value]) => ({ name, labels, value }));

    const histograms = new Map<string, Histogram>();
    for (const [[name, labels, part], value] of await fieldsOf(redisKey.histograms)) {
      const id = fieldText([name, labels]);
      const histogram = histograms.get(id) ?? { name, labels, counts: Array(bucketBounds.length + 1).fill(0), sum: 0 };
      histograms.set(id, histogram);
      if (typeof part === 'number') histogram.counts[part] = value;
      else histogram.sum = value;
    }
    const [counters, gauges] = await Promise.all([samplesOf(redisKey.counters), samplesOf(redisKey.gauges)]);
    return { counters, gauges, histograms: [...histograms.values()] };
  }
}

function add(buffer: Map<string, number>, field: Field, amount: number): void {
  const text = JSON.stringify(field);
  buffer.set(text, (buffer.get(text) ?? 0) + amount);
}

/** Labels are sorted once for each flush, and not for each measurement. */
function canonical(text: string): string {
  return fieldText(JSON.parse(text));
}

function fieldText([name, labels, ...part]: Field): string {
  return JSON.stringify([name, Object.fromEntries(Object.entries(labels).sort()), ...part]);
}
