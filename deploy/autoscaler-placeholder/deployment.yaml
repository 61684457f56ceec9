# Gardener's cluster-autoscaler does nothing unless a Deployment of this name has an available replica.
# It replaces upstream's Deployment of the same name, so save that one first if you may want it back.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: machine-controller-manager
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: millwright-placeholder }
  template:
    metadata:
      labels: { app.kubernetes.io/name: millwright-placeholder }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: pause
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 1m, memory: 8Mi }
            limits: { memory: 16Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 65535
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
