# `cargo xtask generate` writes this file from the Rust types under host/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: kkmachinetemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: KKMachineTemplate
    plural: kkmachinetemplates
    shortNames:
    - kkmt
    singular: kkmachinetemplate
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A KKMachineTemplate is what a control plane or a MachineDeployment makes
          KKMachines from.
        properties:
          spec:
            description: What Cluster API makes KKMachines from.
            properties:
              template:
                description: The KKMachine to make.
                properties:
                  metadata:
                    description: Its labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Their annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Their labels.
                        type: object
                    type: object
                  spec:
                    description: Its spec.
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
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            description: >-
              What the autoscaler needs to scale from zero. The controller fills in what the
              user leaves out.
            nullable: true
            properties:
              capacity:
                additionalProperties:
                  description: |-
                    Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.

                    The serialization format is:

                    ``` <quantity>        ::= <signedNumber><suffix>

                    	(Note that <suffix> may be empty, from the "" case in <decimalSI>.)

                    <digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= "+" | "-" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei

                    	(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)

                    <decimalSI>       ::= m | "" | k | M | G | T | P | E

                    	(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)

                    <decimalExponent> ::= "e" <signedNumber> | "E" <signedNumber> ```

                    No matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.

                    When a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.

                    Before serializing, Quantity will be put in "canonical form". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:

                    - No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.

                    The sign will be omitted unless the number is negative.

                    Examples:

                    - 1.5 will be serialized as "1500m" - 1.5Gi will be serialized as "1536Mi"

                    Note that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.

                    Non-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)

                    This format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation.
                  x-kubernetes-int-or-string: true
                description: The resources of a node made from the template.
                type: object
              nodeInfo:
                description: The platform of such a node.
                properties:
                  architecture:
                    description: "`amd64` or `arm64`."
                    type: string
                  operatingSystem:
                    description: "`linux`."
                    type: string
                type: object
            type: object
        required:
        - spec
        title: KKMachineTemplate
        type: object
    served: true
    storage: true
