import { generate } from 'selfsigned';
import { type Dispatcher, request } from 'undici';

export const loopback = '127.0.0.1';

/** A certificate for the loopback address that is its own authority. */
export async function loopbackCertificate(): Promise<{ cert: string; key: string }> {
  const { cert, private: key } = await generate([{ name: 'commonName', value: 'millwright-sandbox' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [
      { name: 'basicConstraints', cA: true },
      { name: 'subjectAltName', altNames: [{ type: 7, ip: loopback }] },
    ],
  });
  return { cert, key };
}

export async function answers(
  url: string,
  options: { dispatcher?: Dispatcher; headers?: Record<string, string> } = {},
): Promise<boolean> {
  const { statusCode, body } = await request(url, { ...options, signal: AbortSignal.timeout(5000) });
  await body.dump();
  return statusCode === 200;
}
