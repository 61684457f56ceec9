import { generateKeyPair } from 'node:crypto';
import { promisify } from 'node:util';

let made: Promise<string> | undefined;

/** Azure makes no Linux VM without a way to log in. This is a public key whose private half is kept by nobody. */
export function throwawayKey(): Promise<string> {
  made ??= promisify(generateKeyPair)('rsa', { modulusLength: 3072 }).then(({ publicKey }) => {
    const { e = '', n = '' } = publicKey.export({ format: 'jwk' });
    // The modulus has its top bit set, which SSH would read as a sign.
    const modulus = Buffer.concat([Buffer.of(0), Buffer.from(n, 'base64url')]);
    const parts = [Buffer.from('ssh-rsa'), Buffer.from(e, 'base64url'), modulus].flatMap((part) => {
      const length = Buffer.alloc(4);
      length.writeUInt32BE(part.length);
      return [length, part];
    });
    return `ssh-rsa ${Buffer.concat(parts).toString('base64')}`;
  });
  return made;
}
