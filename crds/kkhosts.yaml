# `cargo xtask generate` writes this file from the Rust types under host/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io/move: ""
  name: kkhosts.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: KKHost
    plural: kkhosts
    shortNames:
    - kkh
    singular: kkhost
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.claim.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.claim.owner
      name: Machine
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.roles
      name: Roles
      priority: 1
      type: string
    - jsonPath: .spec.failureDomain
      name: Domain
      priority: 1
      type: string
    - jsonPath: .status.arch
      name: Arch
      priority: 1
      type: string
    - jsonPath: .status.os
      name: OS
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A KKHost is one machine that answers SSH. Its name becomes the Node's name.
        properties:
          spec:
            description: A machine, and the claim on it.
            properties:
              address:
                description: The DNS name or IP address that SSH connects to.
                maxLength: 253
                pattern: ^([A-Za-z0-9_][A-Za-z0-9_.-]*|\[?([0-9A-Fa-f]*:){2}[0-9A-Fa-f:.]*\]?)$
                type: string
              arch:
                description: The architecture that the machine must have. It is detected either way.
                enum:
                - ""
                - amd64
                - arm64
                type: string
              auth:
                description: The login. Its empty fields are filled from the KKCluster's `nodes.auth`.
                properties:
                  bastion:
                    description: A jump host that the connection goes through.
                    nullable: true
                    properties:
                      address:
                        description: Its DNS name or IP address.
                        maxLength: 253
                        pattern: ^([A-Za-z0-9_][A-Za-z0-9_.-]*|\[?([0-9A-Fa-f]*:){2}[0-9A-Fa-f:.]*\]?)$
                        type: string
                      auth:
                        description: Its own login. Nothing is taken from the host's.
                        properties:
                          certificate:
                            description: An OpenSSH user certificate for the key.
                            type: string
                          passphrase:
                            description: The passphrase of an encrypted key. Prefer `secret`.
                            type: string
                          password:
                            description: The password, which also answers sudo. Prefer `secret`.
                            type: string
                          port:
                            description: The SSH port; 22 if not set.
                            format: int32
                            maximum: 65535.0
                            minimum: 0.0
                            type: integer
                          privateKey:
                            description: |-
                              A private key in OpenSSH or PEM form. Beside `privateKeyPath`, it may be that key's
                              passphrase instead. Prefer `secret`.
                            type: string
                          privateKeyPath:
                            description: >-
                              A file that holds the private key. The controller reads only below the folder
                              set aside for it.
                            type: string
                          secret:
                            description: |-
                              A Secret that fills the empty credentials, from its keys `password`, `privateKey` or
                              `ssh-privatekey`, `passphrase`, `certificate` and `username`.
                            type: string
                          timeout:
                            description: How long connecting may take, in nanoseconds; 30 seconds if not set.
                            format: int64
                            minimum: 0.0
                            type: integer
                          user:
                            description: The user; `root` if not set. Any other user needs sudo.
                            type: string
                        type: object
                      hostKey:
                        description: >-
                          Its public key, fingerprint or `known_hosts` lines. If not set, the key seen
                          first is kept.
                        type: string
                    required:
                    - address
                    type: object
                  certificate:
                    description: An OpenSSH user certificate for the key.
                    type: string
                  passphrase:
                    description: The passphrase of an encrypted key. Prefer `secret`.
                    type: string
                  password:
                    description: The password, which also answers sudo. Prefer `secret`.
                    type: string
                  port:
                    description: The SSH port; 22 if not set.
                    format: int32
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  privateKey:
                    description: |-
                      A private key in OpenSSH or PEM form. Beside `privateKeyPath`, it may be that key's
                      passphrase instead. Prefer `secret`.
                    type: string
                  privateKeyPath:
                    description: >-
                      A file that holds the private key. The controller reads only below the folder
                      set aside for it.
                    type: string
                  secret:
                    description: |-
                      A Secret that fills the empty credentials, from its keys `password`, `privateKey` or
                      `ssh-privatekey`, `passphrase`, `certificate` and `username`.
                    type: string
                  timeout:
                    description: How long connecting may take, in nanoseconds; 30 seconds if not set.
                    format: int64
                    minimum: 0.0
                    type: integer
                  user:
                    description: The user; `root` if not set. Any other user needs sudo.
                    type: string
                type: object
              claim:
                description: >-
                  Who holds the host. The controller writes it here, so that it survives a move
                  or a restore.
                nullable: true
                properties:
                  adopted:
                    description: Whether the node was running before Keyway came, as one that CAPKK made.
                    type: boolean
                  auth:
                    description: >-
                      The KKCluster's `nodes.auth` without its inline credentials, for a reset after
                      the KKCluster has gone.
                    properties:
                      bastion:
                        description: A jump host that the connection goes through.
                        nullable: true
                        properties:
                          address:
                            description: Its DNS name or IP address.
                            maxLength: 253
                            pattern: ^([A-Za-z0-9_][A-Za-z0-9_.-]*|\[?([0-9A-Fa-f]*:){2}[0-9A-Fa-f:.]*\]?)$
                            type: string
                          auth:
                            description: Its own login. Nothing is taken from the host's.
                            properties:
                              certificate:
                                description: An OpenSSH user certificate for the key.
                                type: string
                              passphrase:
                                description: The passphrase of an encrypted key. Prefer `secret`.
                                type: string
                              password:
                                description: The password, which also answers sudo. Prefer `secret`.
                                type: string
                              port:
                                description: The SSH port; 22 if not set.
                                format: int32
                                maximum: 65535.0
                                minimum: 0.0
                                type: integer
                              privateKey:
                                description: |-
                                  A private key in OpenSSH or PEM form. Beside `privateKeyPath`, it may be that key's
                                  passphrase instead. Prefer `secret`.
                                type: string
                              privateKeyPath:
                                description: >-
                                  A file that holds the private key. The controller reads only below the folder
                                  set aside for it.
                                type: string
                              secret:
                                description: |-
                                  A Secret that fills the empty credentials, from its keys `password`, `privateKey` or
                                  `ssh-privatekey`, `passphrase`, `certificate` and `username`.
                                type: string
                              timeout:
                                description: How long connecting may take, in nanoseconds; 30 seconds if not set.
                                format: int64
                                minimum: 0.0
                                type: integer
                              user:
                                description: The user; `root` if not set. Any other user needs sudo.
                                type: string
                            type: object
                          hostKey:
                            description: >-
                              Its public key, fingerprint or `known_hosts` lines. If not set, the key seen
                              first is kept.
                            type: string
                        required:
                        - address
                        type: object
                      certificate:
                        description: An OpenSSH user certificate for the key.
                        type: string
                      passphrase:
                        description: The passphrase of an encrypted key. Prefer `secret`.
                        type: string
                      password:
                        description: The password, which also answers sudo. Prefer `secret`.
                        type: string
                      port:
                        description: The SSH port; 22 if not set.
                        format: int32
                        maximum: 65535.0
                        minimum: 0.0
                        type: integer
                      privateKey:
                        description: |-
                          A private key in OpenSSH or PEM form. Beside `privateKeyPath`, it may be that key's
                          passphrase instead. Prefer `secret`.
                        type: string
                      privateKeyPath:
                        description: >-
                          A file that holds the private key. The controller reads only below the folder
                          set aside for it.
                        type: string
                      secret:
                        description: |-
                          A Secret that fills the empty credentials, from its keys `password`, `privateKey` or
                          `ssh-privatekey`, `passphrase`, `certificate` and `username`.
                        type: string
                      timeout:
                        description: How long connecting may take, in nanoseconds; 30 seconds if not set.
                        format: int64
                        minimum: 0.0
                        type: integer
                      user:
                        description: The user; `root` if not set. Any other user needs sudo.
                        type: string
                    type: object
                  bootstrapStarted:
                    description: Set before the bootstrap data starts, so that it never runs twice.
                    type: boolean
                  cluster:
                    description: The Cluster's name.
                    type: string
                  contacted:
                    description: >-
                      Set before anything is written to the machine. From then on, only a reset ends
                      the claim.
                    type: boolean
                  installed:
                    description: >-
                      What the node has been brought to, so that one that is behind is known with no
                      login.
                    properties:
                      change:
                        description: The change that the node has its turn for. It stays until it has succeeded.
                        nullable: true
                        properties:
                          begun:
                            description: Set once the drain is over. From then on an upgrade cannot be withdrawn.
                            type: boolean
                          drainingSince:
                            description: When the drain began.
                            format: date-time
                            nullable: true
                            type: string
                          failed:
                            description: Whether an attempt has failed. No other node starts a change meanwhile.
                            type: boolean
                          upgradeTo:
                            description: >-
                              The Kubernetes version that an upgrade leads to. If not set, only settings
                              change.
                            nullable: true
                            type: string
                        type: object
                      settings:
                        description: >-
                          A fingerprint of the registry and proxy settings. If they hold a secret, it is
                          keyed.
                        type: string
                      versions:
                        description: The versions that were asked for.
                        properties:
                          criDockerd:
                            description: The KKMachine's `containerManager.criDockerdVersion`.
                            type: string
                          crictl:
                            description: The KKMachine's `containerManager.crictlVersion`.
                            type: string
                          kubernetes:
                            description: The Machine's `version`.
                            type: string
                          runtime:
                            description: The KKMachine's `containerManager.version`.
                            type: string
                        type: object
                    type: object
                  machine:
                    description: The KKMachine's name.
                    type: string
                  owner:
                    description: The name of the Machine that owns the KKMachine.
                    type: string
                  plugins:
                    additionalProperties:
                      type: string
                    description: The digests of the plugins that install the node, by name.
                    type: object
                  settingsDigest:
                    description: The digest of the settings that they were given.
                    type: string
                  state:
                    default: Claimed
                    description: "`Claimed` while in use, `Dirty` while a reset is owed, `Released` until the old Machine is gone."
                    enum:
                    - Claimed
                    - Dirty
                    - Released
                    type: string
                  token:
                    description: A random value, repeated in the ledger on the machine.
                    type: string
                  unadopted:
                    description: >-
                      Set from the takeover of such a node until its machine has a ledger. A reset
                      adopts it first.
                    nullable: true
                    properties:
                      containerManager:
                        description: The runtime of its KKMachine.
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
                      controlPlane:
                        description: Whether it is a control plane.
                        type: boolean
                      kubernetesVersion:
                        description: The version of its Machine.
                        type: string
                    type: object
                required:
                - machine
                - token
                type: object
              failureDomain:
                description: The rack, room or site that the machine shares its fate with.
                maxLength: 256
                type: string
              hostKey:
                description: |-
                  The machine's public key, fingerprint or `known_hosts` lines. If not set, the key seen
                  first is kept.
                type: string
              internalAddress:
                description: >-
                  The node's IP address within the cluster. If not set, `address`, resolved if it
                  is a name.
                maxLength: 45
                type: string
                x-kubernetes-validations:
                - message: must be an IP address
                  rule: self == '' || isIP(self)
              maintenance:
                description: >-
                  Keeps the host from being claimed. A claim that it has is left alone, and its
                  addresses may change.
                type: boolean
              roles:
                description: What the machine may become. If empty, both `control-plane` and `worker`.
                items:
                  type: string
                type: array
              seenKeys:
                additionalProperties:
                  type: string
                description: >-
                  The first-seen keys of the host and its bastion, by `address:port`. The
                  controller writes them.
                type: object
              siteMirror:
                description: Replaces the KKCluster's `component.siteMirror` for this machine.
                maxLength: 2048
                type: string
            required:
            - address
            type: object
            x-kubernetes-validations:
            - message: >-
                the host is in use, so its addresses cannot change; if the machine has really
                moved, set maintenance to true
              rule: >-
                self.?maintenance.orValue(false) || !has(oldSelf.claim) || oldSelf.claim.state
                == 'Released' || !(has(oldSelf.claim.plugins) ||
                oldSelf.claim.?adopted.orValue(false)) || (self.address == oldSelf.address && has(self.internalAddress) ==
                has(oldSelf.internalAddress) && (!has(self.internalAddress) || self.internalAddress ==
                oldSelf.internalAddress))
          status:
            description: What Keyway last saw of the machine.
            nullable: true
            properties:
              arch:
                description: The detected architecture.
                type: string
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
                description: The machine's `cpu`, `memory` and `ephemeral-storage`.
                type: object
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
              machineID:
                description: The content of `/etc/machine-id`.
                type: string
              message:
                description: What is wrong, and what to do about it.
                type: string
              os:
                description: The operating system's name and version.
                type: string
              phase:
                description: The host's state in one word.
                enum:
                - Available
                - Maintenance
                - Unreachable
                - Unfit
                - Provisioning
                - Provisioned
                - Cleaning
                - Dirty
                - Released
                - null
                nullable: true
                type: string
              reason:
                description: What is wrong, in one word.
                type: string
            type: object
        required:
        - spec
        title: KKHost
        type: object
    selectableFields:
    - jsonPath: .spec.claim.machine
    served: true
    storage: true
    subresources:
      status: {}
