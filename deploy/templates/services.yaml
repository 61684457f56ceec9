{{- $isExtension := include "millwright.isExtension" . -}}
apiVersion: v1
kind: Service
metadata:
  name: millwright
  namespace: {{ .Release.Namespace | quote }}
  labels: { app.kubernetes.io/name: millwright }
  {{- if $isExtension }}
  annotations:
    # The seed's API server may be a managed one, which no selector can name.
    networking.resources.gardener.cloud/from-world-to-ports: '[{"protocol":"TCP","port":8443}]'
    networking.resources.gardener.cloud/from-all-webhook-targets-allowed-ports: '[{"protocol":"TCP","port":8443}]'
    networking.resources.gardener.cloud/namespace-selectors: '[{"matchLabels":{"kubernetes.io/metadata.name":"garden"}}]'
    networking.resources.gardener.cloud/pod-label-selector-namespace-alias: extensions
  {{- end }}
spec:
  selector: {{ include "millwright.selector" (include "millwright.server" .) }}
  ports:
    - { name: http, port: 10258, targetPort: 10258 }
    - { name: admission, port: 443, targetPort: 8443 }
{{- if $isExtension }}
---
# This one is only here for the network policies that Gardener derives from it. Across namespaces it admits pods
# labelled to-ALIAS-NAME, and the one label of that form on a shoot's Prometheus is to-all-scrape-targets.
apiVersion: v1
kind: Service
metadata:
  name: millwright-metrics
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    networking.resources.gardener.cloud/pod-label-selector-namespace-alias: all
    networking.resources.gardener.cloud/from-scrape-targets-allowed-ports: '[{"protocol":"TCP","port":10258}]'
    networking.resources.gardener.cloud/namespace-selectors: '[{"matchLabels":{"extensions.gardener.cloud/millwright":"true"}}]'
spec:
  clusterIP: None
  selector: {{ include "millwright.selector" (include "millwright.server" .) }}
  ports:
    - { name: http, port: 10258, targetPort: 10258 }
{{- end }}
