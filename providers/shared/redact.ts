import type { SecretData } from '../driver.ts';

const longestMessage = 1000;
/** Shorter values, such as `true` or `admin`, also occur in innocent text. */
const shortestSecret = 8;

/** Makes a cloud's message fit for a status or a log: clouds like to quote the value that they object to. */
export function redact(message: string, secret: SecretData): string {
  const forms = Object.values(secret)
    .flatMap((value) => [value.toString('base64'), value.toString().trim()])
    .filter((form) => form.length >= shortestSecret)
    .sort((a, b) => b.length - a.length);
  return forms.reduce((text, form) => text.replaceAll(form, '[redacted]'), message).slice(0, longestMessage);
}
