# What a new VM runs at boot. The two placeholders are filled in for each machine, and the token is removed once the
# machine has joined. On a real cloud, the credentials go here too.
apiVersion: v1
kind: Secret
metadata:
  name: example-cloud
  namespace: default
stringData:
  userData: |
    #!/bin/sh
    kubeadm join api.example.com:6443 --token '<<BOOTSTRAP_TOKEN>>' --node-name '<<MACHINE_NAME>>' \
      --discovery-token-ca-cert-hash sha256:HASH
