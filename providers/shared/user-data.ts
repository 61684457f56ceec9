import type { SecretData } from '../driver.ts';
import { DriverError } from '../errors.ts';

export function requireUserData({ userData }: SecretData): Buffer {
  if (userData?.length) return userData;
  throw new DriverError('InvalidArgument', "the class's Secret has no userData");
}
