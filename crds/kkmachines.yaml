# `cargo xtask generate` writes this file from the Rust types under host/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: kkmachines.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: KKMachine
    plural: kkmachines
    shortNames:
    - kkm
    singular: kkmachine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .spec.instanceID
      name: Instance
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.ownerReferences[?(@.kind=="Machine")].name
      name: Machine
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A KKMachine claims a host and makes it a node. Deleting it resets the host.
        properties:
          spec:
            description: Which host a node may take, and what is installed on it.
            properties:
              containerManager:
                description: The container runtime.
                properties:
                  criDockerdVersion:
                    description: The version of cri-dockerd, for `docker`.
                    type: string
                  criSocket:
                    description: The CRI socket's URL. If not set, the runtime's usual one.
                    type: string
                  crictlVersion:
                    description: The version of crictl. If not set, one that suits the Kubernetes version.
                    type: string
                  type:
                    default: containerd
                    description: The runtime's plugin.
                    pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                    type: string
                  version:
                    description: The runtime's version. If not set, one that suits the Kubernetes version.
                    type: string
                type: object
              hostSelector:
                description: Labels that the KKHost must have.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              instanceID:
                description: The host's name. The controller writes it.
                type: string
              providerID:
                description: "`kk:///<cluster>/<host>`. The controller writes it."
                maxLength: 512
                type: string
              repository:
                description: The operating system's packages.
                properties:
                  iso:
                    description: |-
                      `none` for the machine's own sources, `auto`, or the name of a package ISO. If not set,
                      only packages that are asked for and missing are installed.
                    type: string
                  packages:
                    description: Replaces the plugin's own list of packages.
                    items:
                      type: string
                    type: array
                  sources:
                    description: Extra package repositories.
                    items:
                      description: An extra package repository.
                      properties:
                        components:
                          description: "For `deb`: its components."
                          items:
                            type: string
                          type: array
                        key:
                          description: The ASCII-armoured public key that signs it.
                          type: string
                        name:
                          description: A name for its files on the machine.
                          minLength: 1
                          type: string
                        suites:
                          description: "For `deb`: its suites."
                          items:
                            type: string
                          type: array
                        url:
                          description: Its URL.
                          minLength: 1
                          type: string
                      required:
                      - name
                      - url
                      type: object
                    type: array
                  type:
                    description: >-
                      The package manager's plugin. If not set, the one that claims the machine's
                      `os-release`.
                    pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                    type: string
                  update:
                    description: Whether to refresh the package index first.
                    type: boolean
                type: object
              roles:
                description: |-
                  The host must have one of these roles; earlier ones are preferred. If empty,
                  `control-plane` for a Machine of the control plane, else `worker`.
                items:
                  type: string
                type: array
              steps:
                description: Plugins that run, in order, before the bootstrap data.
                items:
                  description: One use of a plugin whose role is `step`.
                  properties:
                    plugin:
                      description: The plugin's name.
                      minLength: 1
                      pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    settings:
                      description: Its settings. If not set, those in the KKCluster's entry for it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - plugin
                  type: object
                maxItems: 64
                type: array
            type: object
          status:
            description: What the controller reports of a node.
            nullable: true
            properties:
              addresses:
                description: The host's name and addresses.
                items:
                  description: One name or address of a node.
                  properties:
                    address:
                      description: The name or address.
                      type: string
                    type:
                      description: "`Hostname`, `InternalIP`, `ExternalIP`, `InternalDNS` or `ExternalDNS`."
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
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
              failureDomain:
                description: The host's failure domain.
                type: string
              initialization:
                description: What Cluster API waits for.
                properties:
                  provisioned:
                    default: false
                    description: Whether provisioning has finished. It never goes back to false.
                    type: boolean
                type: object
            type: object
        required:
        - spec
        title: KKMachine
        type: object
    served: true
    storage: true
    subresources:
      status: {}
