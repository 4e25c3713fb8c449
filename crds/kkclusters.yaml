# `cargo xtask generate` writes this file from the Rust types under host/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: kkclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: KKCluster
    plural: kkclusters
    shortNames:
    - kkc
    singular: kkcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.controlPlaneEndpoint.host
      name: Endpoint
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: "A KKCluster holds what all machines of a cluster share: hosts, endpoint, downloads, registry and plugins."
        properties:
          spec:
            description: What all machines of a cluster share.
            properties:
              component:
                description: Where programs are downloaded from.
                properties:
                  host:
                    description: The URL of a mirror that stands in for the publishers' sites.
                    type: string
                  imageArchives:
                    description: >-
                      Whether hosts import the images that `keyway artifacts pull` has put on the
                      mirror.
                    type: boolean
                  overrides:
                    description: Other addresses, checksums or versions for single files.
                    items:
                      description: Another address, checksum or version for one file.
                      properties:
                        arch:
                          description: The architecture that the entry is for.
                          type: string
                        checksum:
                          description: What the file is checked against.
                          properties:
                            path:
                              description: The path of a checksum file on the same site.
                              type: string
                            value:
                              description: Its SHA-256, in hexadecimal.
                              pattern: ^((sha256:)?[0-9A-Fa-f]{64})?$
                              type: string
                          type: object
                        id:
                          description: The artifact's id, such as `kubeadm`, `containerd` or `runc`.
                          type: string
                        path:
                          description: The file's path on the mirror.
                          type: string
                        url:
                          description: The file's whole URL.
                          type: string
                        version:
                          description: >-
                            The version that the entry is for. Where no other field names a version, this
                            one is installed.
                          type: string
                      type: object
                    type: array
                  s3:
                    description: The service behind `s3://` URLs.
                    nullable: true
                    properties:
                      endpoint:
                        description: Its URL; Amazon's if not set.
                        type: string
                      region:
                        description: Its region; `us-east-1` if not set.
                        type: string
                      secret:
                        description: |-
                          A Secret with the keys `accessKeyID` and `secretAccessKey`.
                          If not set, requests are not signed.
                        type: string
                    type: object
                  siteMirror:
                    description: >-
                      The URL of a copy of the mirror, from which hosts fetch by themselves in place
                      of uploads.
                    type: string
                  zone:
                    description: "`cn` for mirrors in China. It is ignored once `host` is set."
                    type: string
                type: object
              controlPlaneEndpoint:
                description: >-
                  Where the API server answers. The controller fills it from
                  `controlPlaneLoadBalancer`.
                properties:
                  host:
                    description: A DNS name or IP address.
                    maxLength: 512
                    type: string
                  port:
                    description: The port. If not set, the Cluster's `apiServerPort`, or 6443.
                    format: int32
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                type: object
              controlPlaneLoadBalancer:
                description: The address in front of the control plane. Keyway installs no balancer for it.
                properties:
                  host:
                    description: A DNS name or IP address. It cannot change once set.
                    maxLength: 512
                    type: string
                type: object
              distribution:
                default: kubernetes
                description: The plugin that installs Kubernetes. `k8s` means `kubernetes`.
                pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                type: string
              firewall:
                default: check
                description: "What to do about a firewall that blocks the cluster's ports: report it, open them, or nothing."
                enum:
                - check
                - open
                - ignore
                type: string
              nodes:
                description: The machines that the cluster may use.
                properties:
                  auth:
                    description: The login for every host, where the host's own leaves a field empty.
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
                  instances:
                    description: Machines for this cluster alone. Each becomes a KKHost that the KKCluster owns.
                    items:
                      description: A machine listed in a KKCluster.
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
                        labels:
                          additionalProperties:
                            type: string
                          description: Labels for the KKHost, which a KKMachine's `hostSelector` can match.
                          type: object
                        name:
                          description: |-
                            In lower case, the name of the KKHost, the machine and the Node. If not set, it is made
                            from the address.
                          maxLength: 253
                          pattern: >-
                            ^([A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*)?$
                          type: string
                        roles:
                          description: What the machine may become. If empty, both `control-plane` and `worker`.
                          items:
                            type: string
                          type: array
                        siteMirror:
                          description: Replaces the KKCluster's `component.siteMirror` for this machine.
                          maxLength: 2048
                          type: string
                      required:
                      - address
                      type: object
                    maxItems: 5000
                    type: array
                  selector:
                    description: |-
                      Which of the namespace's free-standing KKHosts the cluster may take. If not set: all of
                      them when `instances` is empty, else none.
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
                type: object
              osPlugin:
                default: linux
                description: The plugin that prepares the operating system.
                pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                type: string
              plugins:
                description: Sources, settings and grants of plugins, by name.
                items:
                  description: The source, settings and grants of one plugin.
                  properties:
                    configMap:
                      description: |-
                        A ConfigMap in this namespace, with `plugin.wasm` or `plugin.wasm.gz` in its `binaryData`.
                        With neither this nor `oci`, the name means what it does without this entry.
                      maxLength: 253
                      type: string
                    digest:
                      description: The SHA-256 that the plugin must have.
                      pattern: ^((sha256:)?[0-9A-Fa-f]{64})?$
                      type: string
                    grants:
                      description: Bounds on what the plugin may do. Each field replaces what the plugin declares.
                      properties:
                        env:
                          description: Environment variables that commands may set.
                          items:
                            type: string
                          nullable: true
                          type: array
                        query:
                          description: Programs for queries, each with its leading arguments.
                          items:
                            type: string
                          nullable: true
                          type: array
                        read:
                          description: Files and folders to read.
                          items:
                            type: string
                          nullable: true
                          type: array
                        run:
                          description: Programs for changes, each with its leading arguments.
                          items:
                            type: string
                          nullable: true
                          type: array
                        secrets:
                          description: The names of the secrets that it may read.
                          items:
                            type: string
                          nullable: true
                          type: array
                        shell:
                          description: Whether it may run a shell.
                          nullable: true
                          type: boolean
                        sites:
                          description: Host names that downloads may come from.
                          items:
                            type: string
                          nullable: true
                          type: array
                        units:
                          description: systemd units to control.
                          items:
                            type: string
                          nullable: true
                          type: array
                        write:
                          description: Files and folders to change.
                          items:
                            type: string
                          nullable: true
                          type: array
                      type: object
                    name:
                      description: The name that other fields know the plugin by.
                      minLength: 1
                      pattern: ^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    oci:
                      description: An OCI artifact that holds the plugin.
                      nullable: true
                      properties:
                        plainHTTP:
                          description: Whether the registry speaks plain HTTP.
                          type: boolean
                        pullSecret:
                          description: A Secret with `.dockerconfigjson`, or with `username` and `password`.
                          type: string
                        reference:
                          description: Such as `registry.example/plugins/chrony:1.0`.
                          minLength: 1
                          type: string
                      required:
                      - reference
                      type: object
                    secret:
                      description: A Secret whose keys become this plugin's secrets.
                      type: string
                    settings:
                      description: The plugin's settings, checked against its own schema.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: must not have both configMap and oci
                    rule: "!has(self.oci) || !has(self.configMap) || self.configMap == ''"
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              proxy:
                description: The HTTP proxy that the nodes use.
                properties:
                  httpProxy:
                    description: The proxy's URL for plain HTTP.
                    type: string
                  httpsProxy:
                    description: The proxy's URL for HTTPS.
                    type: string
                  noProxy:
                    description: >-
                      Names and ranges reached directly. The nodes, the endpoint and the cluster's
                      ranges are added.
                    items:
                      type: string
                    type: array
                  secret:
                    description: >-
                      A Secret that fills the empty URLs from its keys `httpProxy` and `httpsProxy`,
                      for URLs with a login.
                    type: string
                type: object
              registry:
                description: Where container images are pulled from.
                properties:
                  apiVersion:
                    description: Ignored. CAPKK's manifests may have it.
                    type: string
                  auth:
                    description: How to reach the private registry.
                    properties:
                      ca:
                        description: The certificate of the registry's CA, in PEM form.
                        type: string
                      caFile:
                        description: A file that holds the CA's certificate.
                        type: string
                      certFile:
                        description: A file that holds a client certificate.
                        type: string
                      certsPath:
                        description: >-
                          A folder with a CA certificate (`*.crt`), a client certificate (`*.cert`) and
                          its key (`*.key`).
                        type: string
                      insecureSkipVerify:
                        description: Whether the registry's certificate goes unchecked.
                        type: boolean
                      keyFile:
                        description: A file that holds the client certificate's key.
                        type: string
                      password:
                        description: The password. Prefer `secret`.
                        type: string
                      plainHTTP:
                        description: Whether the registry speaks plain HTTP.
                        type: boolean
                      secret:
                        description: |-
                          A Secret that fills the empty fields, from its keys `username`, `password`, `ca.crt`,
                          `tls.crt` and `tls.key`, or from `.dockerconfigjson`.
                        type: string
                      username:
                        description: The user's name.
                        type: string
                    type: object
                  insecureRegistries:
                    description: Registries reached over plain HTTP, or over TLS that is not verified.
                    items:
                      type: string
                    type: array
                  kind:
                    description: Ignored. CAPKK's manifests may have it.
                    type: string
                  mirrors:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: The URLs of mirrors, by registry.
                    type: object
                  namespaceOverride:
                    description: A path within the private registry.
                    type: string
                  privateRegistry:
                    description: "The registry that holds the cluster's images: a host, with an optional port and path."
                    type: string
                  registryMirrors:
                    description: The URLs of mirrors of docker.io.
                    items:
                      type: string
                    type: array
                type: object
            type: object
            x-kubernetes-validations:
            - message: "controlPlaneLoadBalancer.host cannot change: the cluster's certificates name it"
              rule: >-
                oldSelf.?controlPlaneLoadBalancer.?host.orValue('') in ['',
                self.?controlPlaneLoadBalancer.?host.orValue('')]
          status:
            description: What the controller reports of a cluster.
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
              failureDomains:
                description: The failure domains of the cluster's hosts.
                items:
                  description: A group of hosts that share their fate.
                  properties:
                    attributes:
                      additionalProperties:
                        type: string
                      description: Free-form notes.
                      type: object
                    controlPlane:
                      default: false
                      description: Whether one of them may run the control plane.
                      type: boolean
                    name:
                      description: The hosts' `failureDomain`.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              initialization:
                description: What Cluster API waits for.
                properties:
                  provisioned:
                    default: false
                    description: Whether provisioning has finished. It never goes back to false.
                    type: boolean
                type: object
              plugins:
                description: What each plugin name means for this cluster.
                items:
                  description: What a plugin name means for a cluster.
                  properties:
                    digest:
                      description: Its SHA-256.
                      type: string
                    error:
                      description: Why it cannot be used.
                      type: string
                    name:
                      description: The name.
                      type: string
                    role:
                      description: The role that it states.
                      type: string
                    source:
                      description: Where the plugin comes from.
                      type: string
                    version:
                      description: The version that it states.
                      type: string
                  required:
                  - name
                  type: object
                type: array
            type: object
        required:
        - spec
        title: KKCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
