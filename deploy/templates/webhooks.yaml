{{- /* One file, since the Secret and the configurations must get the same random certificate and token. */}}
{{- $name := include "millwright.webhookName" . }}
{{- $isExtension := include "millwright.isExtension" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $sinkToken := .Values.webhook.sinkToken | default (get $kept "sink-token" | b64dec) | default (randAlphaNum 32 | lower) }}
{{- $tls := pick $kept "ca.crt" "tls.crt" "tls.key" }}
{{- with .Values.webhook }}
{{- if and .ca .cert .key }}
{{- $tls = dict "ca.crt" (b64enc .ca) "tls.crt" (b64enc .cert) "tls.key" (b64enc .key) }}
{{- else if or .ca .cert .key }}
{{- fail "give all of webhook.ca, webhook.cert and webhook.key, or none" }}
{{- else if not $tls }}
{{- $host := printf "millwright.%s.svc" $.Release.Namespace }}
{{- $authority := genCA "millwright" 3650 }}
{{- $pair := genSignedCert "millwright" nil (list $host) 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ include "millwright.keepFirst" . }}
data: {{ merge (dict "sink-token" (b64enc $sinkToken)) $tls | toJson }}

{{- $validating := .Files.Get "admission/webhook.yaml" | fromYaml }}
{{- $mutating := .Files.Get "gardener/webhook.yaml" | fromYaml }}
{{- $hook := first $validating.webhooks }}
{{- $worker := printf "system:serviceaccount:%s:millwright" .Release.Namespace }}
{{- $_ := set (first $hook.matchConditions) "expression" (printf "request.userInfo.username != '%s'" $worker) }}
{{- $hooks := list }}
{{- if .Values.namespaces }}
{{- $_ = set (first $hook.namespaceSelector.matchExpressions) "values" .Values.namespaces }}
{{- $hooks = list $hook }}
{{- else if not $isExtension }}
{{- $hooks = list (omit $hook "namespaceSelector") }}
{{- end }}
{{- if $isExtension }}
{{- $forShoots := dict "name" (printf "shoots.%s" $hook.name) "namespaceSelector" (first $mutating.webhooks).namespaceSelector }}
{{- $hooks = append $hooks (merge $forShoots (omit $hook "namespaceSelector")) }}
{{- end }}
{{- $configurations := dict "admission" (set $validating "webhooks" $hooks) }}
{{- if $isExtension }}{{ $_ = set $configurations "placeholder" $mutating }}{{ end }}

{{- range $route, $configuration := $configurations }}
---
apiVersion: {{ $configuration.apiVersion }}
kind: {{ $configuration.kind }}
metadata:
  name: {{ $name }}
  annotations: {{ include "millwright.keepFirst" $ }}
webhooks:
  {{- $service := dict "namespace" $.Release.Namespace "name" "millwright" "port" 443 "path" (printf "/%s/%s" $route $sinkToken) }}
  {{- range $configuration.webhooks }}
  - {{ set . "clientConfig" (dict "service" $service "caBundle" (get $tls "ca.crt")) | toYaml | indent 4 | trim }}
  {{- end }}
{{- end }}
