/** Schemas that read a `providerSpec` as upstream's Go decoder does. */
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import type { ClassReview } from '../descriptor.ts';
import { DriverError } from '../errors.ts';

export const orRequired = {
  error: ({ input }: { input: unknown }) => (input === undefined ? 'is required' : undefined),
};

/** An object whose keys match in any letter case, where null means absent and unknown keys are ignored. */
export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const spellings = new Map(Object.keys(shape).map((key) => [key.toLowerCase(), key]));
  return z.preprocess(
    (value) => {
      if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
      const entries = Object.entries(value).filter(([key, each]) => each !== null && spellings.has(key.toLowerCase()));
      return Object.fromEntries(entries.map(([key, each]) => [spellings.get(key.toLowerCase()), each]));
    },
    z.object(shape, orRequired),
  );
}

/** Go cannot tell an empty string from an absent one. */
export function unlessEmpty<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  return z.preprocess((value) => (value === '' ? undefined : value), schema.optional()).optional();
}

export const required = z.string(orRequired).regex(/\S/, 'is required');
export const text = unlessEmpty(z.string());
export const flag = z.boolean().optional();
export const count = z.int32().min(0).optional();
export const stringMap = z.record(
  z.string(),
  z.preprocess((value) => value ?? '', z.string()),
  orRequired,
);

/** How many of the values are present. */
export const given = (...values: unknown[]): number => values.filter((value) => value !== undefined).length;

export function problemsIn(error: z.ZodError | undefined): ClassReview['problems'] {
  return (error?.issues ?? []).map(({ path, message }) => ({ field: toDotPath(['providerSpec', ...path]), message }));
}

/** Fails with `InvalidArgument`, in upstream's words. */
export function parseSpec<T>(schema: z.ZodType<T>, spec: unknown): T {
  const parsed = schema.safeParse(spec);
  if (parsed.success) return parsed.data;
  const problems = problemsIn(parsed.error).map(({ field, message }) => `${field}: ${message}`);
  throw new DriverError('InvalidArgument', `error while validating ProviderSpec: ${problems.slice(0, 10).join('; ')}`);
}
