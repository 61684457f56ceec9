# Made by `npm run crds` from the schemas in kube/kinds/. Edit those.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineclasses.machine.sapcloud.io
spec:
  group: machine.sapcloud.io
  scope: Namespaced
  names:
    kind: MachineClass
    listKind: MachineClassList
    plural: machineclasses
    singular: machineclass
    shortNames:
      - mcc
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required:
            - providerSpec
          description: A kind of VM on one cloud.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            provider:
              type: string
              description: Which driver makes the VMs.
            providerSpec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              description: The VM, in the driver's own terms.
            secretRef:
              type: object
              properties:
                name:
                  type: string
                namespace:
                  type: string
              x-kubernetes-map-type: atomic
              description: A Secret with the key userData.
            credentialsSecretRef:
              type: object
              properties:
                name:
                  type: string
                namespace:
                  type: string
              x-kubernetes-map-type: atomic
              description: A Secret with the cloud's credentials.
            nodeTemplate:
              type: object
              properties:
                capacity:
                  type: object
                  additionalProperties:
                    anyOf:
                      - type: integer
                      - type: string
                    x-kubernetes-int-or-string: true
                    pattern: ^([+-]?)((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)))?$
                instanceType:
                  type: string
                region:
                  type: string
                zone:
                  type: string
                architecture:
                  type: string
                virtualCapacity:
                  type: object
                  additionalProperties:
                    anyOf:
                      - type: integer
                      - type: string
                    x-kubernetes-int-or-string: true
                    pattern: ^([+-]?)((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)))?$
              required:
                - capacity
                - instanceType
                - region
                - zone
              x-kubernetes-preserve-unknown-fields: true
              description: What a Node of this class offers, for scaling from zero.
