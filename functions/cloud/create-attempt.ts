export {
  attemptOf,
  doubtUntil,
  hasOpenAttempt,
  staleNodeDescription as vmAbandoned,
} from '../../kube/rules/create-attempt.ts';
