# Made by `npm run crds` from the schemas in kube/kinds/. Edit those.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinedisruptionbudgets.millwright.machine.sapcloud.io
spec:
  group: millwright.machine.sapcloud.io
  scope: Namespaced
  names:
    kind: MachineDisruptionBudget
    listKind: MachineDisruptionBudgetList
    plural: machinedisruptionbudgets
    singular: machinedisruptionbudget
    shortNames:
      - mdb
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Max
          type: string
          jsonPath: .spec.maxDisrupted
        - name: Allowed
          type: integer
          jsonPath: .status.disruptionsAllowed
        - name: Disrupted
          type: integer
          jsonPath: .status.disrupted
        - name: Turn
          type: string
          jsonPath: .status.turn
        - name: Next window
          type: string
          jsonPath: .status.nextWindow
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="DisruptionAllowed")].reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          description: Limits how many machines rollouts and the maximum age may take out of service, and when.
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
                  description: Selects MachineDeployments by their template's labels; {} is all of them.
                maxDisrupted:
                  anyOf:
                    - type: integer
                    - type: string
                  x-kubernetes-int-or-string: true
                  description: A count, or a percentage of their replicas; 0 stops planned disruption.
                windows:
                  type: array
                  items:
                    type: object
                    properties:
                      schedule:
                        type: string
                        description: When the window opens, as five cron fields.
                      duration:
                        type: string
                        description: How long it stays open, such as 6h.
                      timeZone:
                        type: string
                        description: An IANA zone such as Europe/Berlin; UTC if absent.
                    required:
                      - schedule
                      - duration
                  description: When planned disruption may start; none means always.
              required:
                - selector
                - maxDisrupted
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  format: int64
                disruptionsAllowed:
                  type: integer
                  format: int32
                  description: How many more machines may be taken out of service now.
                disrupted:
                  type: integer
                  format: int32
                  description: Machines that are granted, draining or missing.
                turn:
                  type: string
                  description: The MachineDeployment that may disrupt machines.
                turnSince:
                  type: string
                  format: date-time
                waiting:
                  type: array
                  items:
                    type: object
                    properties:
                      deployment:
                        type: string
                      since:
                        type: string
                        format: date-time
                    required:
                      - deployment
                      - since
                  description: The MachineDeployments that wait for the turn, longest first.
                grants:
                  type: array
                  items:
                    type: object
                    properties:
                      deployment:
                        type: string
                      machine:
                        type: string
                        description: Absent when a Recreate deployment takes all its machines at once.
                      grantedAt:
                        type: string
                        format: date-time
                    required:
                      - deployment
                      - grantedAt
                  description: Disruptions that have been allowed and have not ended.
                nextWindow:
                  type: string
                  format: date-time
                  description: When the next window opens, while none is open.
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
                    required:
                      - type
                      - status
                  description: DisruptionAllowed, with the cause if it is False.
