# KEDA's operator reads the length of the queues.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: millwright-redis-from-keda
  namespace: millwright
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: millwright-redis }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: keda }
      ports:
        - { port: 6379, protocol: TCP }
