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
  # A self-signed certificate with no subject has no issuer either, which is invalid.
  commonName: millwright
  dnsNames: [millwright.millwright.svc]
  issuerRef: { name: millwright }
