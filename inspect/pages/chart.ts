/** A rollout's samples as SVG paths, in a box of 100 by 100 that the page stretches. */
import type { RolloutSample } from '../../kube/rules/rollout-samples.ts';
import { span } from '../fleet/wording.ts';

export interface Chart {
  /** Back to front. Old machines are stacked on the new ones. */
  readonly series: readonly { readonly name: string; readonly label: string; readonly path: string }[];
  readonly ticks: readonly { readonly value: number; readonly y: number }[];
  readonly startedAt: number;
  readonly extent: string;
  /** The same in words. */
  readonly summary: string;
}

/** The last counts stay on show for this share of the width, or they would have none. */
const tail = 4;

const rounded = (value: number): number => Number(value.toFixed(2));

export function chartOf(samples: readonly RolloutSample[], now: number): Chart | undefined {
  const [first, last] = [samples[0], samples.at(-1)];
  if (!first || !last) return undefined;
  const lengthMs = Math.max(1, (last.isDone ? last.at : Math.max(now, last.at)) - first.at);
  const highest = Math.max(1, ...samples.map(({ old, updated, maxTotal }) => Math.max(old + updated, maxTotal)));
  const xOf = (at: number): number => rounded(((at - first.at) / lengthMs) * (100 - tail));
  const yOf = (count: number): number => rounded(100 - (count / highest) * 94);
  const line = (read: (sample: RolloutSample) => number): string =>
    `M0 ${yOf(read(first))}${samples.map((each) => `H${xOf(each.at)}V${yOf(read(each))}`).join('')}H100`;
  const area = (read: (sample: RolloutSample) => number): string => `${line(read)}V100H0Z`;

  const step = Math.ceil(highest / 5);
  const values = Array.from({ length: Math.floor(highest / step) + 1 }, (_, index) => index * step);
  const fewest = Math.min(...samples.map(({ available }) => available));
  return {
    series: [
      { name: 'old', label: `${last.old} old`, path: area(({ old, updated }) => old + updated) },
      { name: 'new', label: `${last.updated} new`, path: area(({ updated }) => updated) },
      { name: 'available', label: `${last.available} available`, path: line(({ available }) => available) },
      { name: 'floor', label: `at least ${last.minAvailable} available`, path: line((each) => each.minAvailable) },
      { name: 'ceiling', label: `at most ${last.maxTotal} in all`, path: line(({ maxTotal }) => maxTotal) },
    ],
    ticks: values.map((value) => ({ value, y: yOf(value) })),
    startedAt: first.at,
    extent: last.isDone ? `done after ${span(lengthMs)}` : 'now',
    summary: `${last.isDone ? 'Done' : 'Under way'}. Never fewer than ${fewest} available.`,
  };
}
