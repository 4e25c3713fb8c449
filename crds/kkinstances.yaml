# `cargo xtask generate` writes this file from the Rust types under host/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: kkinstances.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: KKInstance
    plural: kkinstances
    shortNames:
    - kki
    singular: kkinstance
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.name
      name: Hostname
      type: string
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .status.instanceState
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A KKInstance records one machine's progress, with a condition for each step.
          The controller writes all of it.
        properties:
          spec:
            description: The host that the record is about.
            properties:
              address:
                description: The address that SSH connects to.
                type: string
              internalAddress:
                description: The node's address within the cluster.
                type: string
              name:
                description: The host's name.
                type: string
              roles:
                description: The host's roles.
                items:
                  type: string
                type: array
            type: object
          status:
            description: How far the machine has come.
            nullable: true
            properties:
              conditions:
                description: The object's conditions.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              instanceState:
                description: The machine's state in one word.
                enum:
                - pending
                - bootstrapping
                - running
                - failed
                - cleaning
                - cleaned
                - null
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: KKInstance
        type: object
    served: true
    storage: true
    subresources:
      status: {}
