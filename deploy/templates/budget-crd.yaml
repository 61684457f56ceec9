{{- /* gardenlet does not install a chart's crds/, and brings upstream's four kinds itself. */}}
{{- if include "millwright.byGardenlet" . }}
{{- range $path, $_ := .Files.Glob "crds/*.millwright.machine.sapcloud.io.yaml" }}
{{- $keep := dict "metadata" (dict "annotations" (dict "resources.gardener.cloud/keep-object" "true")) }}
---
{{ merge ($.Files.Get $path | fromYaml) $keep | toYaml }}
{{- end }}
{{- end }}
