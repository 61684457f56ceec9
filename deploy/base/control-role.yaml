# What the workers do where the machine objects live.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-control
rules:
  - apiGroups: [machine.sapcloud.io]
    resources: [machines, machinesets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [machine.sapcloud.io]
    resources: [machinedeployments, machineclasses]
    verbs: [get, list, watch, update]
  - apiGroups: [machine.sapcloud.io]
    resources: [machines/status, machinesets/status, machinedeployments/status]
    verbs: [update]
  # For owner references with blockOwnerDeletion, where the API server polices them.
  - apiGroups: [machine.sapcloud.io]
    resources: [machinesets/finalizers, machinedeployments/finalizers]
    verbs: [update]
  - apiGroups: [millwright.machine.sapcloud.io]
    resources: [machinedisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [millwright.machine.sapcloud.io]
    resources: [machinedisruptionbudgets/status]
    verbs: [update]
  # User data, cloud credentials and target kubeconfigs. The updates only add and remove a finalizer.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Consent. The Namespace holds the pause, and the note that we are at work there. Through a RoleBinding, these
  # rights reach that one Namespace only, and it cannot be listed or watched.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, update, patch]
  # The Deployment machine-controller-manager is the on/off switch, and the Leases show that upstream still runs.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
