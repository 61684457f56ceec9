import type * as z from 'zod';
import type { KubeObject } from '../kinds/meta.ts';
import { annotationOf } from './metadata.ts';

/** Anyone can edit an annotation, so one that is malformed counts as absent. */
export function parseAnnotation<T>(object: KubeObject, key: string, schema: z.ZodType<T>): T | undefined {
  const text = annotationOf(object, key);
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
