{{- $name := include "millwright.secretName" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ include "millwright.keepFirst" . }}
data:
  MILLWRIGHT_TOKEN: {{ .Values.token | b64enc | default $kept.MILLWRIGHT_TOKEN | default (randAlphaNum 32 | b64enc) }}
  REDIS_PASSWORD: {{ .Values.redis.password | b64enc | default $kept.REDIS_PASSWORD | default (randAlphaNum 32 | b64enc) }}
{{- if and .Values.redis.bundled .Values.redis.url }}
{{- fail "redis.url names a Redis of your own, so set redis.bundled to false" }}
{{- else if not (or .Values.redis.bundled .Values.redis.url .Values.envFrom) }}
{{- fail "without redis.bundled, give redis.url, or MILLWRIGHT_REDIS_URL through envFrom" }}
{{- end }}
{{- with .Values.redis.url }}
---
apiVersion: v1
kind: Secret
metadata:
  name: millwright-redis
  namespace: {{ $.Release.Namespace | quote }}
data:
  MILLWRIGHT_REDIS_URL: {{ b64enc . }}
{{- end }}
