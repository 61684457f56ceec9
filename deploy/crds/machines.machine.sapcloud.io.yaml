# Made by `npm run crds` from the schemas in kube/kinds/. Edit those.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.machine.sapcloud.io
spec:
  group: machine.sapcloud.io
  scope: Namespaced
  names:
    kind: Machine
    listKind: MachineList
    plural: machines
    singular: machine
    shortNames:
      - mc
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Status
          type: string
          jsonPath: .status.currentStatus.phase
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Node
          type: string
          jsonPath: .metadata.labels.node
        - name: ProviderID
          type: string
          jsonPath: .spec.providerID
          priority: 1
        - name: Class
          type: string
          jsonPath: .spec.class.name
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: One VM and the Node that it becomes.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                class:
                  type: object
                  properties:
                    apiGroup:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                  description: The MachineClass that says what VM to make.
                providerID:
                  type: string
                  description: The cloud's name for the VM, recorded once it exists.
                nodeTemplate:
                  type: object
                  properties:
                    metadata:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    spec:
                      type: object
                      properties:
                        taints:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                              effect:
                                type: string
                              value:
                                type: string
                              timeAdded:
                                type: string
                                format: date-time
                            required:
                              - key
                              - effect
                          x-kubernetes-list-type: atomic
                        unschedulable:
                          type: boolean
                        providerID:
                          type: string
                        externalID:
                          type: string
                        podCIDR:
                          type: string
                        podCIDRs:
                          type: array
                          items:
                            type: string
                          x-kubernetes-list-type: set
                        configSource:
                          type: object
                          properties:
                            configMap:
                              type: object
                              properties:
                                name:
                                  type: string
                                namespace:
                                  type: string
                                kubeletConfigKey:
                                  type: string
                                uid:
                                  type: string
                                resourceVersion:
                                  type: string
                              required:
                                - name
                                - namespace
                                - kubeletConfigKey
                  description: Labels, annotations and taints to keep on the Node.
                creationTimeout:
                  type: string
                  description: Time to join before the machine fails.
                healthTimeout:
                  type: string
                  description: Time unhealthy before the machine fails.
                disableHealthTimeout:
                  type: boolean
                  description: Never fail this machine for ill health.
                drainTimeout:
                  type: string
                  description: Time draining before deletion is forced.
                inPlaceUpdateTimeout:
                  type: string
                  description: Time allowed for an in-place update.
                machinePreserveTimeout:
                  type: string
                  description: How long preservation lasts.
                maxEvictRetries:
                  type: integer
                  format: int32
                  description: Eviction attempts for a pod before it is deleted outright.
                nodeConditions:
                  type: string
                  description: Comma-separated Node conditions that signal ill health.
            status:
              type: object
              properties:
                currentStatus:
                  type: object
                  properties:
                    phase:
                      type: string
                    timeoutActive:
                      type: boolean
                    lastUpdateTime:
                      type: string
                      format: date-time
                    preserveExpiryTime:
                      type: string
                      format: date-time
                lastOperation:
                  type: object
                  properties:
                    type:
                      type: string
                    state:
                      type: string
                    description:
                      type: string
                    errorCode:
                      type: string
                    lastUpdateTime:
                      type: string
                      format: date-time
                  description: What was last done to the machine, and how it went.
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      lastHeartbeatTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                  description: A copy of the Node's conditions.
                addresses:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      address:
                        type: string
                    required:
                      - type
                      - address
                  description: The VM's addresses, when there is no target cluster.
                lastKnownState:
                  type: string
                  description: The provider's own note about the VM.
