{{/* Helm has no booleans in templates, so these two give "true" or nothing. */}}
{{- define "millwright.byGardenlet" }}{{ if .Values.gardener.version }}true{{ end }}{{ end }}
{{- define "millwright.isExtension" }}{{ if or .Values.gardener.enabled .Values.gardener.version }}true{{ end }}{{ end }}

{{/*
gardenlet renders the chart again and again, with no `lookup`, so each time there are new random secrets. Objects that
hold them are therefore made once and never updated. To change them, their names carry a hash of all that is not random.
*/}}
{{- define "millwright.keepFirst" }}
{{- if include "millwright.byGardenlet" . }}{ resources.gardener.cloud/ignore: "true" }{{ else }}{}{{ end }}
{{- end }}

{{- define "millwright.secretName" }}millwright
{{- if include "millwright.byGardenlet" . }}-{{ list .Values.token .Values.redis.password | toJson | sha256sum | trunc 8 }}{{ end }}
{{- end }}

{{- define "millwright.webhookName" }}millwright-webhook
{{- if include "millwright.byGardenlet" . }}
{{- $rules := list (.Files.Get "admission/webhook.yaml") (.Files.Get "gardener/webhook.yaml") }}
{{- list .Chart.Version .Values.webhook .Values.namespaces $rules | toJson | sha256sum | trunc 8 | printf "-%s" }}
{{- end }}
{{- end }}

{{- define "millwright.account" }}millwright{{ if has . (list "serve" "relay") }}-{{ . }}{{ end }}{{ end }}

{{/* The component that answers the webhooks. */}}
{{- define "millwright.server" }}{{ ternary "run" "serve" .Values.run.enabled }}{{ end }}

{{- define "millwright.selector" }}{ app.kubernetes.io/name: millwright, app.kubernetes.io/component: {{ . }} }{{ end }}

{{- define "millwright.scheduling" -}}
priorityClassName: {{ .Values.priorityClassName | default (ternary "millwright" "gardener-system-900" (empty .Values.gardener.version)) | quote }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
imagePullSecrets: [{{ range .Values.image.pullSecrets }}{ name: {{ quote . }} }, {{ end }}]
{{- end }}

{{- define "millwright.restricted" -}}
runAsNonRoot: true
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: { drop: [ALL] }
seccompProfile: { type: RuntimeDefault }
{{- end }}
