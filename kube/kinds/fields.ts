/**
 * Field types that the four kinds share. They constrain no more than upstream's CRDs do, so that every stored object
 * stays readable; meaning is checked in `rules/validation.ts`.
 */
import * as z from 'zod';
import type { Labels } from './meta.ts';
import { quantityPattern } from './quantity.ts';

export const text = z.string();
export const int32 = z.number().meta({ type: 'integer', format: 'int32' });
export const int64 = z.number().meta({ type: 'integer', format: 'int64' });
export const time = z.string().meta({ format: 'date-time' });
export const duration = z.string();
export const intOrString = z.union([z.number(), z.string()]).meta({ 'x-kubernetes-int-or-string': true });
export const quantity = z
  .union([z.number(), z.string()])
  .meta({ 'x-kubernetes-int-or-string': true, pattern: quantityPattern.source });

export const atomicMap = { 'x-kubernetes-map-type': 'atomic' };
export const atomicList = { 'x-kubernetes-list-type': 'atomic' };
export const keepsUnknownFields = { 'x-kubernetes-preserve-unknown-fields': true };

/** An object whose content the API server stores as it comes. */
export function opaque<T>(): z.ZodType<T> {
  return z.any().meta({ type: 'object', ...keepsUnknownFields });
}

export interface TemplateMeta {
  name?: string;
  labels?: Labels;
  annotations?: Labels;
  finalizers?: string[];
}

export const templateMeta = opaque<TemplateMeta>();

export const labelSelector = z
  .object({
    matchLabels: z.record(text, text).optional(),
    matchExpressions: z
      .array(z.object({ key: text, operator: text, values: z.array(text).meta(atomicList).optional() }))
      .meta(atomicList)
      .optional(),
  })
  .meta(atomicMap);

export type LabelSelector = z.infer<typeof labelSelector>;

/** A string of which we know the meaningful values, though the API server accepts any. */
export function oneOf<T extends string>(): z.ZodType<T> {
  return z.string() as z.ZodType as z.ZodType<T>;
}
