# What being a Gardener extension adds, for the workers, `serve` and the relay.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-extension
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [extensions]
    verbs: [get, list, watch, update]
  - apiGroups: [extensions.gardener.cloud]
    resources: [extensions/status]
    verbs: [update]
  # To have the webhook applied to a Deployment that exists already.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [update]
  # The shoot's kubeconfig, and its Prometheus's token. A create cannot be limited by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [millwright-target, millwright-metrics]
    verbs: [delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [scrapeconfigs]
    verbs: [create]
  - apiGroups: [monitoring.coreos.com]
    resources: [scrapeconfigs]
    resourceNames: [shoot-millwright]
    verbs: [get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-serve-extension
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [extensions]
    verbs: [list]
  # The webhook removes upstream only where this exists.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [millwright-target]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: millwright-relay-extension
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [extensions]
    verbs: [list, watch]
