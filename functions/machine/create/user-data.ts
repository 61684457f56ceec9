/** Fills a machine's own values into its class's user data. That may be large, so it is copied once at most. */

const tokenPlaceholder = '<<BOOTSTRAP_TOKEN>>';
const namePlaceholder = '<<MACHINE_NAME>>';

interface Replacement {
  readonly start: number;
  readonly end: number;
  readonly bytes: Buffer;
}

export function needsToken(userData: Buffer): boolean {
  return userData.includes(tokenPlaceholder) || userData.includes(encodeURIComponent(tokenPlaceholder));
}

/** Without a token, its placeholder stays. */
export function fillUserData(userData: Buffer, machineName: string, token: string | undefined): Buffer {
  const replacements = [
    ...find(userData, namePlaceholder, machineName),
    ...(token === undefined ? [] : find(userData, tokenPlaceholder, token)),
  ].sort((a, b) => a.start - b.start);
  if (replacements.length === 0) return userData;
  const parts = replacements.flatMap(({ start, bytes }, index) => [
    userData.subarray(replacements[index - 1]?.end, start),
    bytes,
  ]);
  return Buffer.concat([...parts, userData.subarray(replacements.at(-1)?.end)]);
}

/** Ignition configurations carry their files as data URLs, and so the placeholders in URL encoding. */
function* find(userData: Buffer, placeholder: string, value: string): Generator<Replacement> {
  const encode = userData.includes(placeholder) ? String : encodeURIComponent;
  const text = encode(placeholder);
  const bytes = Buffer.from(encode(value));
  for (let start = userData.indexOf(text); start >= 0; start = userData.indexOf(text, start + text.length)) {
    yield { start, end: start + text.length, bytes };
  }
}
