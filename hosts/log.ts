import { pino } from 'pino';
import { printableCopy } from '../inspect/fleet/wording.ts';
import type { Log } from '../queue/ports.ts';
import type { LogValues } from './flags/host-flags.ts';

export async function openLog({ logFormat, logLevel, v = 0 }: LogValues): Promise<Log> {
  const isText = logFormat ? logFormat === 'text' : process.stderr.isTTY;
  const destination = isText
    ? (await import('pino-pretty')).default({
        destination: 2,
        sync: true,
        singleLine: true,
        colorize: process.stderr.isTTY,
      })
    : pino.destination({ fd: 2, sync: true });
  return pino<never>(
    {
      level: logLevel ?? (v >= 4 ? 'debug' : 'info'),
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      // JSON lets some characters through that a terminal would obey, and clouds choose the text of their errors.
      formatters: { level: (level) => ({ level }), log: printableCopy },
    },
    destination,
  );
}
