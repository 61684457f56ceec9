# The pods, with as many workers as the queue calls for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../pods
  - scaled-object.yaml
  - network-policy.yaml
patches:
  # Otherwise each apply would undo the scaling.
  - target: { kind: Deployment, name: millwright-worker }
    patch: '[{ "op": "remove", "path": "/spec/replicas" }]'
