/** Fills a machine's own values into its class's user data. */

const tokenPlaceholder = '<<BOOTSTRAP_TOKEN>>';
const namePlaceholder = '<<MACHINE_NAME>>';

export function needsToken(userData: Buffer): boolean {
  return userData.includes(tokenPlaceholder) || userData.includes(encodeURIComponent(tokenPlaceholder));
}

/** Without a token, its placeholder stays. */
export function fillUserData(userData: Buffer, machineName: string, token: string | undefined): Buffer {
  // Latin-1 maps every byte to itself, so that compressed data comes through whole.
  const named = fill(userData.toString('latin1'), namePlaceholder, machineName);
  return Buffer.from(token === undefined ? named : fill(named, tokenPlaceholder, token), 'latin1');
}

/** Ignition configurations carry their files as data URLs, and so the placeholders in URL encoding. */
function fill(text: string, placeholder: string, value: string): string {
  if (text.includes(placeholder)) return text.replaceAll(placeholder, () => value);
  return text.replaceAll(encodeURIComponent(placeholder), () => encodeURIComponent(value));
}
