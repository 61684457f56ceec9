{{- $isExtension := include "millwright.isExtension" . }}
{{- range ternary (list "worker") (list "worker" "serve" "relay") .Values.run.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "millwright.account" . }}
  namespace: {{ $.Release.Namespace | quote }}
{{- end }}

{{- $files := list "base/control-role.yaml" "overlays/pods/roles.yaml" }}
{{- if .Values.ownNodes }}{{ $files = append $files "target/roles.yaml" }}{{ end }}
{{- if $isExtension }}{{ $files = append $files "gardener/roles.yaml" }}{{ end }}
{{- range $files }}
{{- range $.Files.Get . | splitList "\n---\n" }}
{{- $role := fromYaml . }}
{{- $name := $role.metadata.name }}
{{- if or $.Values.ownNodes (ne $name "millwright-relay-nodes") }}
---
{{ . }}
{{- /* A role's name says whose it is. The empty namespace stands for the whole cluster. */}}
{{- $account := regexFind "^millwright(-serve|-relay)?" (ternary "millwright" $name $.Values.run.enabled) }}
{{- $namespaces := list ($role.metadata.namespace | default "") }}
{{- if and $.Values.namespaces (not $isExtension) (regexMatch "^millwright-(control|serve|relay)$" $name) }}
{{- $namespaces = $.Values.namespaces }}
{{- end }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ $name }}
  {{- if . }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $role.kind }}, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
{{- end }}
{{- end }}
{{- end }}
