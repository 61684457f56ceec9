{{- $isExtension := include "millwright.isExtension" . }}
{{- $components := pick .Values "worker" "serve" "relay" }}
{{- if .Values.run.enabled }}
{{- $components = pick .Values "run" }}
{{- with .Values.run.workers }}{{ $_ := set $components "worker" (dict "replicas" . "resources" $.Values.worker.resources) }}{{ end }}
{{- end }}
{{- range $component, $own := $components }}
{{- $serves := eq $component (include "millwright.server" $) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: millwright-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{ include "millwright.selector" $component }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: millwright
        app.kubernetes.io/component: {{ $component }}
        {{- if $isExtension }}
        networking.gardener.cloud/to-dns: allowed
        networking.gardener.cloud/to-runtime-apiserver: allowed
        {{- if $.Values.redis.bundled }}
        networking.resources.gardener.cloud/to-millwright-redis-tcp-6379: allowed
        {{- end }}
        {{- if or (has $component (list "worker" "run")) (not $.Values.redis.bundled) }}
        networking.gardener.cloud/to-public-networks: allowed
        networking.gardener.cloud/to-private-networks: allowed
        {{- end }}
        {{- if ne $component "serve" }}
        networking.resources.gardener.cloud/to-all-shoots-kube-apiserver-tcp-443: allowed
        {{- end }}
        {{- if eq $component "relay" }}
        networking.resources.gardener.cloud/to-millwright-tcp-10258: allowed
        {{- end }}
        {{- end }}
      annotations:
        checksum/settings: {{ list (include (print $.Template.BasePath "/settings.yaml") $) $.Values.token $.Values.redis.url $.Values.redis.password $.Values.webhook | toJson | sha256sum }}
    spec:
      serviceAccountName: {{ include "millwright.account" $component }}
      # The Service millwright would otherwise set MILLWRIGHT_PORT, which is the variable of --port.
      enableServiceLinks: false
      # Time for the passes in hand to finish.
      terminationGracePeriodSeconds: 60
      {{- include "millwright.scheduling" $ | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "millwright.selector" $component }}
      containers:
        - name: millwright
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          args:
            - {{ $component }}
            - --port=10258
            {{- if $serves }}
            - --admission-port=8443
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
            {{- end }}
          envFrom:
            - configMapRef: { name: millwright }
            - secretRef: { name: {{ include "millwright.secretName" $ }} }
            {{- if $.Values.redis.url }}
            - secretRef: { name: millwright-redis }
            {{- end }}
            {{- range $.Values.envFrom }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: MILLWRIGHT_SINK_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "millwright.webhookName" $ }}, key: sink-token }
            {{- if $.Values.redis.bundled }}
            - name: MILLWRIGHT_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@millwright-redis.{{ $.Release.Namespace }}.svc
            {{- end }}
          ports:
            - { name: http, containerPort: 10258 }
            {{- if $serves }}
            - { name: admission, containerPort: 8443 }
            {{- end }}
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          securityContext:
            {{- include "millwright.restricted" $ | nindent 12 }}
      {{- if $serves }}
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: {{ include "millwright.webhookName" $ }} }
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: millwright-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "millwright.selector" $component }}
{{- end }}
{{- if not (or .Values.priorityClassName (include "millwright.byGardenlet" .)) }}
---
{{ .Files.Get "base/priority.yaml" }}
{{- end }}
