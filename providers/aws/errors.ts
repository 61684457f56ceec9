import { type Deferred, DriverError, type ErrorCode, interrupted } from '../errors.ts';
import { throttled } from '../shared/rest.ts';

const throttles = ['RequestLimitExceeded', 'Throttling', 'ThrottlingException'];

const awsCodes: Partial<Record<ErrorCode, readonly string[]>> = {
  ResourceExhausted: [
    'InsufficientCapacity',
    'InsufficientInstanceCapacity',
    'InsufficientAddressCapacity',
    'InsufficientVolumeCapacity',
    'InsufficientFreeAddressesInSubnet',
    'InstanceLimitExceeded',
    'VcpuLimitExceeded',
    'VolumeLimitExceeded',
    'MaxIOPSLimitExceeded',
    'RouteLimitExceeded',
    'MaxSpotInstanceCountExceeded',
    'SpotMaxPriceTooLow',
    'ReservationCapacityExceeded',
    'Unsupported',
  ],
  NotFound: ['InvalidInstanceID.NotFound', 'InvalidNetworkInterfaceID.NotFound'],
  Unavailable: ['IDPCommunicationErrorException'],
  Unauthenticated: [
    'AuthFailure',
    'InvalidClientTokenId',
    'SignatureDoesNotMatch',
    'InvalidIdentityTokenException',
    'ExpiredTokenException',
    'IDPRejectedClaimException',
  ],
  PermissionDenied: ['UnauthorizedOperation', 'AccessDenied'],
  InvalidArgument: [
    'InvalidAMIID.NotFound',
    'InvalidAMIID.Malformed',
    'InvalidSubnetID.NotFound',
    'InvalidGroup.NotFound',
    'InvalidKeyPair.NotFound',
    'InvalidInstanceID.Malformed',
    'InvalidParameterCombination',
    'InvalidParameterValue',
  ],
  AlreadyExists: ['IdempotentParameterMismatch'],
  Aborted: ['IdempotentInstanceTerminated'],
};

interface SdkError extends Error {
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number; readonly requestId?: string };
}

export function isHangUp(error: unknown): boolean {
  return ['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET'].includes((error as SdkError).code ?? '');
}

/** The SDK's error is not kept as the cause: it holds the request, with its signature and user data. */
export function toDriverError(action: string, error: unknown, signal: AbortSignal): DriverError | Deferred {
  if (error instanceof DriverError) return error;
  if (signal.aborted) return interrupted(`AWS (${action})`, signal);
  const { name, message, code: systemCode, $metadata } = error as SdkError;
  if (throttles.includes(name)) return throttled(`${action}: AWS answered ${name}`);
  const { httpStatusCode: status = 0, requestId } = $metadata ?? {};
  const known = (Object.keys(awsCodes) as ErrorCode[]).find((code) => awsCodes[code]?.includes(name));
  // Anything but a refusal may have taken effect, a success that could not be read included.
  const code = known ?? (status >= 400 && status < 500 ? 'Internal' : 'Unavailable');
  const request = requestId ? ` (request ${requestId})` : '';
  return new DriverError(code, `${action}: ${systemCode ?? name}: ${message}${request}`, {
    inDoubt: code === 'Unavailable' || code === 'AlreadyExists',
  });
}
