{{- if .Values.redis.bundled -}}
# Redis holds nothing that cannot be rebuilt from the cluster, so one pod with no disk will do.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: millwright-redis
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: 1
  # Two at once would be two sets of locks.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: millwright-redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: millwright-redis }
      annotations:
        checksum/password: {{ sha256sum .Values.redis.password }}
    spec:
      automountServiceAccountToken: false
      {{- include "millwright.scheduling" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          args: [--save, "", --maxmemory, {{ .Values.redis.maxMemory }}, --maxmemory-policy, noeviction, --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ include "millwright.secretName" . }}, key: REDIS_PASSWORD }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: redis }
          resources: {{ toJson .Values.redis.resources }}
          securityContext:
            runAsUser: 999
            {{- include "millwright.restricted" . | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: millwright-redis
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector: { app.kubernetes.io/name: millwright-redis }
  ports:
    - { name: redis, port: 6379, targetPort: 6379 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: millwright-redis
  namespace: {{ .Release.Namespace | quote }}
spec: {{ (.Files.Get "base/redis.yaml" | splitList "\n---\n" | last | fromYaml).spec | toJson }}
{{- end }}
