# Apply with `--namespace`, in each namespace that has a cluster-autoscaler or should have an on/off switch.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
