apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: millwright
  namespace: millwright
spec:
  serviceAccountName: millwright-events
  # The whole object, since the owner of a deleted child cannot be looked up afterwards.
  mode: Resource
  namespaceSelector:
    matchExpressions:
      # Follows MILLWRIGHT_NAMESPACE in settings.env.
      - { key: kubernetes.io/metadata.name, operator: In, values: [default] }
  resources:
    - { apiVersion: machine.sapcloud.io/v1alpha1, kind: MachineClass }
    - { apiVersion: machine.sapcloud.io/v1alpha1, kind: MachineDeployment }
    - { apiVersion: machine.sapcloud.io/v1alpha1, kind: MachineSet }
    - { apiVersion: machine.sapcloud.io/v1alpha1, kind: Machine }
    - { apiVersion: millwright.machine.sapcloud.io/v1alpha1, kind: MachineDisruptionBudget }
    - { apiVersion: apps/v1, kind: Deployment }
    - { apiVersion: v1, kind: Namespace }
    - { apiVersion: v1, kind: Node }
  sink:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: millwright }
    uri: /watch/sink-token
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: millwright
  namespace: millwright
spec:
  schedule: "* * * * *"
  sink:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: millwright }
    uri: /cron/sink-token
