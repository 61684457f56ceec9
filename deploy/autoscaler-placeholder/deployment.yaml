# Its replicas are Millwright's on/off switch in this namespace, and Gardener's cluster-autoscaler does nothing unless
# one is available. Where upstream's Deployment has this name, use `millwright take-over`, which can be undone.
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
