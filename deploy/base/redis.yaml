# Redis holds nothing that cannot be rebuilt from the cluster, so one pod with no disk will do.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: millwright-redis
  namespace: millwright
spec:
  replicas: 1
  # Two at once would be two sets of locks.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: millwright-redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: millwright-redis }
    spec:
      automountServiceAccountToken: false
      priorityClassName: millwright
      containers:
        - name: redis
          image: redis:8-alpine
          args: [--save, "", --maxmemory, 400mb, --maxmemory-policy, noeviction, --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: millwright, key: REDIS_PASSWORD }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: redis }
          resources:
            requests: { cpu: 20m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 999
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata:
  name: millwright-redis
  namespace: millwright
spec:
  selector: { app.kubernetes.io/name: millwright-redis }
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
# Whoever can write to Redis can hold locks and stall the queues.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: millwright-redis
  namespace: millwright
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: millwright-redis }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: millwright }
      ports:
        - { port: 6379, protocol: TCP }
