/**
 * Words of ordinary cloud errors, among them those that Gardener's extensions classify an error by. User data has many
 * of them too, and that must not get them removed from a message.
 */
export const cloudWords: readonly string[] = `
  a access account active address after again allocation allowed already an and any api application are as at attached
  attributes authentication authorization authorized availability available bad be because been being billing busy by
  can cannot capacity certificate character check client cloud cluster code compute config configuration configured
  configure conflict connection constraint container could create created creating credential credentials current
  currently default delete deleted denied dependency details device did directory disabled disk do does duplicate enabled
  endpoint enough error exceeded exceeding exhausted exist exists expired failed failure false fetch field file flavor for
  forbidden found from gateway grant group hardware has have host http https id image in inactive instance instances
  insufficient interface internal internet invalid io ip is it its kubernetes later limit location machine many maximum
  message met metadata missing must name namespace network no node not number of on operation or out overlapping parameter
  permission permissions please policy pool port ports profile project provider query quota quotas rate ready refused
  region request requested requests required resource resources response results retry returned role running security
  server service size specified state status stock storage subnet subscription subscriptions supported tag tags that the
  this throttling time timeout to token too true try type unable unauthorized unavailable unknown unsupported used user
  valid value verification version violates virtual vm volume volumes vpc waiting was while with your zone zones
  accessdenied accessnotconfigured allocationfailed authfailure authorizationfailed deleteconflict dependencyviolation
  insufficientfreeaddressesinsubnet insufficientinstancecapacity internalerror invalidaccesskeyid
  invalidauthenticationtokentenant invalidcidrblock invalidclienttokenid invalidparametercombination
  invalidparametervalue invalidsecretaccesskey invalidsubnet invalidsubscriptionid limitexceeded notfound
  operationnotallowed optinrequired pendingverification policynotauthorized readonlydisabledsubscription
  requestlimitexceeded retryableerror signaturedoesnotmatch skunotavailable unauthorizedoperation
  volumesizeexceedsavailablequota zonalallocationfailed com googleapis gserviceaccount iam oauth2 v1 www 400 401 403 404 409 429 500 503
`
  .trim()
  .split(/\s+/);
