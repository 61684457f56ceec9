# Made by `npm run crds` from the schemas in kube/kinds/. Edit those.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinedeployments.machine.sapcloud.io
spec:
  group: machine.sapcloud.io
  scope: Namespaced
  names:
    kind: MachineDeployment
    listKind: MachineDeploymentList
    plural: machinedeployments
    singular: machinedeployment
    shortNames:
      - mcd
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
      additionalPrinterColumns:
        - name: Ready
          type: integer
          jsonPath: .status.readyReplicas
        - name: Desired
          type: integer
          jsonPath: .spec.replicas
        - name: Up-to-date
          type: integer
          jsonPath: .status.updatedReplicas
        - name: Available
          type: integer
          jsonPath: .status.availableReplicas
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Keeps a number of machines, and rolls them when their template changes.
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
                replicas:
                  type: integer
                  format: int32
                  description: How many machines there should be.
                selector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                          values:
                            type: array
                            items:
                              type: string
                            x-kubernetes-list-type: atomic
                        required:
                          - key
                          - operator
                      x-kubernetes-list-type: atomic
                  x-kubernetes-map-type: atomic
                  description: Which machines count; it must accept the template's labels.
                template:
                  type: object
                  properties:
                    metadata:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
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
                  description: What new machines look like.
                minReadySeconds:
                  type: integer
                  format: int32
                  description: Time a machine must run before it counts as available.
                autoPreserveFailedMachineMax:
                  type: integer
                  format: int32
                  description: How many failed machines to keep for inspection.
                strategy:
                  type: object
                  properties:
                    type:
                      type: string
                    rollingUpdate:
                      type: object
                      properties:
                        maxSurge:
                          anyOf:
                            - type: integer
                            - type: string
                          x-kubernetes-int-or-string: true
                        maxUnavailable:
                          anyOf:
                            - type: integer
                            - type: string
                          x-kubernetes-int-or-string: true
                    inPlaceUpdate:
                      type: object
                      properties:
                        maxSurge:
                          anyOf:
                            - type: integer
                            - type: string
                          x-kubernetes-int-or-string: true
                        maxUnavailable:
                          anyOf:
                            - type: integer
                            - type: string
                          x-kubernetes-int-or-string: true
                        orchestrationType:
                          type: string
                  description: How machines move to a new template.
                paused:
                  type: boolean
                  description: Hold rollouts; scaling still works.
                rollbackTo:
                  type: object
                  properties:
                    revision:
                      type: integer
                      format: int64
                  description: Return to a revision; 0 is the previous one.
                revisionHistoryLimit:
                  type: integer
                  format: int32
                  description: How many empty old sets to keep.
                progressDeadlineSeconds:
                  type: integer
                  format: int32
                  description: Time without progress before a rollout is reported as stuck.
              required:
                - template
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  format: int64
                replicas:
                  type: integer
                  format: int32
                readyReplicas:
                  type: integer
                  format: int32
                availableReplicas:
                  type: integer
                  format: int32
                preservedFailedReplicas:
                  type: integer
                  format: int32
                failedMachines:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      providerID:
                        type: string
                      ownerRef:
                        type: string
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
                updatedReplicas:
                  type: integer
                  format: int32
                unavailableReplicas:
                  type: integer
                  format: int32
                collisionCount:
                  type: integer
                  format: int32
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
                      lastUpdateTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
