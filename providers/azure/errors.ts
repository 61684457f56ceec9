/** Azure's own code stays in every message, since that is what Gardener classifies errors by. */
import { DriverError, type ErrorCode } from '../errors.ts';

export interface AzureError {
  readonly code?: string | undefined;
  readonly message?: string | undefined;
  /** Absent for the failure of an operation that had been accepted. */
  readonly status?: number | undefined;
  readonly requestId?: string | undefined;
}

const azureCodes: Partial<Record<ErrorCode, readonly string[]>> = {
  ResourceExhausted: [
    'AllocationFailed',
    'ZonalAllocationFailed',
    'OverconstrainedAllocationRequest',
    'OverconstrainedZonalAllocationRequest',
    'SkuNotAvailable',
    'ResourceQuotaExceeded',
    'QuotaExceeded',
    'SubnetIsFull',
  ],
  InvalidArgument: [
    'InvalidParameter',
    'InvalidResourceReference',
    'InvalidSubscriptionId',
    'SubscriptionNotFound',
    'ResourceGroupNotFound',
  ],
};

const statusCodes: Record<number, ErrorCode> = {
  401: 'Unauthenticated',
  403: 'PermissionDenied',
  408: 'Unavailable',
};

function isQuota({ code, message = '' }: AzureError): boolean {
  return code === 'OperationNotAllowed' && /exceeding.{0,200}quota/i.test(message);
}

function codeOf(error: AzureError): ErrorCode {
  const { code, message = '', status = 400 } = error;
  if (isQuota(error) || (code === 'BadRequest' && /not\s+supported/i.test(message))) return 'ResourceExhausted';
  const known = (Object.keys(azureCodes) as ErrorCode[]).find((each) => azureCodes[each]?.includes(code ?? ''));
  // An answer with no code is not Azure's, but a proxy's.
  return known ?? statusCodes[status] ?? (code && status >= 400 && status < 500 ? 'Internal' : 'Unavailable');
}

export function toDriverError(what: string, error: AzureError): DriverError {
  const code = codeOf(error);
  const { status, requestId } = error;
  const parts = [
    what,
    error.code,
    // Gardener's words for these, which Azure does not always use.
    isQuota(error) && 'Quota exceeded',
    code === 'Unauthenticated' && 'Authentication failed',
    error.message,
  ];
  const trace = [status && `HTTP ${status}`, requestId && `request ${requestId}`].filter(Boolean).join(', ');
  return new DriverError(code, parts.filter(Boolean).join(': ') + (trace && ` (${trace})`));
}
