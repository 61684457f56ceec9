apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: millwright
  namespace: millwright
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: millwright
  namespace: millwright
spec:
  secretName: millwright-tls
  dnsNames: [millwright.millwright.svc]
  issuerRef: { name: millwright }
