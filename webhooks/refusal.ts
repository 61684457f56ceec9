import type { z } from 'zod';

/** An error whose status and message go to the caller. */
export class Refusal extends Error {
  readonly statusCode: number;

  constructor(statusCode: number, message: string) {
    super(message);
    this.statusCode = statusCode;
  }
}

export function parseOrRefuse<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [issue] = error.issues;
  throw new Refusal(400, `${[what, ...(issue?.path ?? [])].join('.').slice(0, 200)}: ${issue?.message}`);
}
