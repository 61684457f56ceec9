apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: millwright-worker
  namespace: millwright
spec:
  scaleTargetRef: { name: millwright-worker }
  # KEDA cannot tell a timer that is due from one that is not, so one worker stays to fire them and to poll.
  minReplicaCount: 1
  maxReplicaCount: 10
  triggers:
    - type: redis
      name: waiting
      metadata:
        address: millwright-redis.millwright.svc:6379
        passwordFromEnv: REDIS_PASSWORD
        listName: "{millwright}:reconcile:wait"
        listLength: "200"
    - type: redis
      name: active
      metadata:
        address: millwright-redis.millwright.svc:6379
        passwordFromEnv: REDIS_PASSWORD
        listName: "{millwright}:reconcile:active"
        listLength: "40"
    # Keys that wait for room in their cluster's concurrency group, which each worker adds to.
    - type: redis
      name: parked
      metadata:
        address: millwright-redis.millwright.svc:6379
        passwordFromEnv: REDIS_PASSWORD
        listName: "{millwright}:parked-since"
        listLength: "200"
