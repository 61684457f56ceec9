import { readFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { parseAllDocuments } from 'yaml';

/** Every non-empty document in YAML or JSON bytes. Errors give a position but no content, which may be secret. */
export function parseYaml(bytes: Uint8Array, source: string): unknown[] {
  return parseAllDocuments(legacyHookDecode(bytes, 'utf-8'), { merge: true, logLevel: 'silent' })
    .map((document): unknown => {
      const [error] = document.errors;
      if (error) throw new Error(`${source} is not valid YAML: ${error.code} at line ${error.linePos?.[0].line}`);
      try {
        return document.toJS();
      } catch {
        throw new Error(`${source} is not valid YAML: an alias is undefined, or expands too far`);
      }
    })
    .filter((value) => value !== null);
}

export function readYamlFile(path: string): unknown[] {
  return parseYaml(readFileSync(path), path);
}
