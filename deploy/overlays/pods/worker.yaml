apiVersion: apps/v1
kind: Deployment
metadata:
  name: millwright-worker
  namespace: millwright
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: worker }
    spec:
      serviceAccountName: millwright
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: worker }
      # Time for the passes in hand to finish.
      terminationGracePeriodSeconds: 60
      containers:
        - name: millwright
          args: [worker, --port=10258]
---
# Workers may run on the Nodes that they drain, and must not evict each other all at once.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: millwright-worker
  namespace: millwright
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: millwright, app.kubernetes.io/component: worker }
