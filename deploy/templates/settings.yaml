{{- $isExtension := include "millwright.isExtension" . }}
{{- $flags := dict "control-kubeconfig" "inClusterConfig" "sink-url" (printf "http://millwright.%s.svc:10258" .Release.Namespace) }}
{{- if .Values.ownNodes }}{{ $_ := set $flags "target-kubeconfig" "inClusterConfig" }}{{ end }}
{{- if $isExtension }}{{ $_ := set $flags "gardener" true }}{{ end }}
{{- if .Values.namespaces }}{{ $_ := set $flags "namespace" .Values.namespaces }}
{{- else if not $isExtension }}{{ $_ := set $flags "all-namespaces" true }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: millwright
  namespace: {{ .Release.Namespace | quote }}
data:
  {{- range $name, $value := mergeOverwrite $flags .Values.settings }}
  {{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ else if not (kindIs "string" $value) }}{{ $value = toJson $value }}{{ end }}
  MILLWRIGHT_{{ $name | upper | replace "-" "_" }}: {{ quote $value }}
  {{- end }}
