# `cargo xtask generate` writes this file from the Rust types under host/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: k3scontrolplanetemplates.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: K3sControlPlaneTemplate
    plural: k3scontrolplanetemplates
    shortNames:
    - k3scpt
    singular: k3scontrolplanetemplate
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: A K3sControlPlaneTemplate is what a ClusterClass makes K3sControlPlanes from.
        properties:
          spec:
            default: {}
            description: What K3sControlPlanes are made from.
            properties:
              template:
                default:
                  spec: {}
                description: What each K3sControlPlane is made from.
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
                    default: {}
                    description: Its spec, less the replicas and the version, which the Cluster gives.
                    properties:
                      k3sConfigSpec:
                        default: {}
                        description: What each server is given. A change replaces the servers.
                        properties:
                          agentConfiguration:
                            description: The settings for any other Machine.
                            properties:
                              kubernetesAgentProcesses:
                                description: More arguments for the node's processes, each as `name=value`.
                                properties:
                                  kubeProxyArgs:
                                    description: "`kube-proxy-arg`."
                                    items:
                                      type: string
                                    type: array
                                  kubeletArgs:
                                    description: "`kubelet-arg`."
                                    items:
                                      type: string
                                    type: array
                                type: object
                              networking:
                                description: The node's network.
                                properties:
                                  nodeExternalIP:
                                    description: "`node-external-ip`."
                                    type: string
                                  nodeIP:
                                    description: "`node-ip`."
                                    type: string
                                  resolvConf:
                                    description: "`resolv-conf`."
                                    type: string
                                type: object
                              node:
                                description: The Node.
                                properties:
                                  dataDir:
                                    description: "`data-dir`: an absolute path of letters, digits and `_.-`."
                                    pattern: ^(/[A-Za-z0-9_./-]+)?$
                                    type: string
                                  lbServerPort:
                                    description: "`lb-server-port`."
                                    format: int32
                                    maximum: 65535.0
                                    minimum: 0.0
                                    type: integer
                                  nodeLabels:
                                    description: "`node-label`."
                                    items:
                                      type: string
                                    type: array
                                  nodeName:
                                    description: "`node-name`."
                                    type: string
                                  nodeTaints:
                                    description: "`node-taint`."
                                    items:
                                      type: string
                                    type: array
                                  seLinux:
                                    description: "`selinux`."
                                    type: boolean
                                type: object
                              runtime:
                                description: The container runtime.
                                properties:
                                  containerRuntimeEndpoint:
                                    description: "`container-runtime-endpoint`."
                                    type: string
                                  pauseImage:
                                    description: "`pause-image`."
                                    type: string
                                  privateRegistry:
                                    description: "`private-registry`."
                                    type: string
                                type: object
                            type: object
                          cluster:
                            description: >-
                              How to join, if not at the Cluster's endpoint with the token that the provider
                              makes.
                            properties:
                              server:
                                description: "`server`, as a URL. The first server ignores it."
                                type: string
                              token:
                                description: "`token`. Everyone who can read this object can then join: prefer the Secret `<cluster>-token`."
                                type: string
                              tokenFile:
                                description: "`token-file`."
                                type: string
                            type: object
                          extraConfig:
                            description: |-
                              Any other keys of k3s's `config.yaml`. A list adds to what the fields give, and any other
                              value replaces it.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          files:
                            description: More files to write.
                            items:
                              description: A file on a machine.
                              properties:
                                append:
                                  description: Whether the content is added to what is there.
                                  type: boolean
                                content:
                                  description: The content.
                                  type: string
                                contentFrom:
                                  description: The content, from a Secret.
                                  nullable: true
                                  properties:
                                    secret:
                                      description: An entry of a Secret in the same namespace.
                                      properties:
                                        key:
                                          description: The entry's key.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                encoding:
                                  description: How the content is encoded.
                                  enum:
                                  - ""
                                  - base64
                                  - gzip
                                  - gzip+base64
                                  type: string
                                owner:
                                  description: "`user` or `user:group`. If not set, root."
                                  type: string
                                path:
                                  description: Its absolute path.
                                  maxLength: 512
                                  pattern: ^/
                                  type: string
                                permissions:
                                  description: Its mode in octal. If not set, `0644`.
                                  pattern: ^(0?[0-7]{3,4})?$
                                  type: string
                              required:
                              - path
                              type: object
                              x-kubernetes-validations:
                              - message: must not have both content and contentFrom
                                rule: "!has(self.contentFrom) || self.?content.orValue('') == ''"
                            maxItems: 100
                            type: array
                            x-kubernetes-list-map-keys:
                            - path
                            x-kubernetes-list-type: map
                          postK3sCommands:
                            description: Shell commands that run once k3s has started.
                            items:
                              type: string
                            type: array
                          preK3sCommands:
                            description: Shell commands that run before k3s starts.
                            items:
                              type: string
                            type: array
                          serverConfiguration:
                            description: The settings for a Machine of the control plane.
                            properties:
                              agent:
                                description: The settings of the server as a node.
                                properties:
                                  kubernetesAgentProcesses:
                                    description: More arguments for the node's processes, each as `name=value`.
                                    properties:
                                      kubeProxyArgs:
                                        description: "`kube-proxy-arg`."
                                        items:
                                          type: string
                                        type: array
                                      kubeletArgs:
                                        description: "`kubelet-arg`."
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  networking:
                                    description: The node's network.
                                    properties:
                                      nodeExternalIP:
                                        description: "`node-external-ip`."
                                        type: string
                                      nodeIP:
                                        description: "`node-ip`."
                                        type: string
                                      resolvConf:
                                        description: "`resolv-conf`."
                                        type: string
                                    type: object
                                  node:
                                    description: The Node.
                                    properties:
                                      dataDir:
                                        description: "`data-dir`: an absolute path of letters, digits and `_.-`."
                                        pattern: ^(/[A-Za-z0-9_./-]+)?$
                                        type: string
                                      lbServerPort:
                                        description: "`lb-server-port`."
                                        format: int32
                                        maximum: 65535.0
                                        minimum: 0.0
                                        type: integer
                                      nodeLabels:
                                        description: "`node-label`."
                                        items:
                                          type: string
                                        type: array
                                      nodeName:
                                        description: "`node-name`."
                                        type: string
                                      nodeTaints:
                                        description: "`node-taint`."
                                        items:
                                          type: string
                                        type: array
                                      seLinux:
                                        description: "`selinux`."
                                        type: boolean
                                    type: object
                                  runtime:
                                    description: The container runtime.
                                    properties:
                                      containerRuntimeEndpoint:
                                        description: "`container-runtime-endpoint`."
                                        type: string
                                      pauseImage:
                                        description: "`pause-image`."
                                        type: string
                                      privateRegistry:
                                        description: "`private-registry`."
                                        type: string
                                    type: object
                                type: object
                              database:
                                description: Where the cluster's data is kept.
                                properties:
                                  clusterInit:
                                    description: |-
                                      Whether to use embedded etcd: true unless there is an external datastore. With neither, the
                                      data is in SQLite, on one server that cannot be replaced.
                                    nullable: true
                                    type: boolean
                                  dataStoreCAFile:
                                    description: "`datastore-cafile`."
                                    type: string
                                  dataStoreCertFile:
                                    description: "`datastore-certfile`."
                                    type: string
                                  dataStoreEndPoint:
                                    description: "`datastore-endpoint`: an external etcd, MySQL or PostgreSQL."
                                    type: string
                                  dataStoreEndPointFrom:
                                    description: The same from a Secret, for an endpoint that holds a password.
                                    nullable: true
                                    properties:
                                      secret:
                                        description: An entry of a Secret in the same namespace.
                                        properties:
                                          key:
                                            description: The entry's key.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                          name:
                                            description: The Secret's name.
                                            maxLength: 253
                                            minLength: 1
                                            type: string
                                        required:
                                        - key
                                        - name
                                        type: object
                                    required:
                                    - secret
                                    type: object
                                  dataStoreKeyFile:
                                    description: "`datastore-keyfile`."
                                    type: string
                                type: object
                                x-kubernetes-validations:
                                - message: dataStoreEndPoint, dataStoreEndPointFrom and clusterInit exclude each other
                                  rule: "[self.?dataStoreEndPoint.orValue('') != '', has(self.dataStoreEndPointFrom), self.?clusterInit.orValue(false)].filter(set, set).size() <= 1"
                              kubernetesComponents:
                                description: The parts of k3s that are switched off.
                                properties:
                                  disable:
                                    description: "`disable`, separated by commas."
                                    type: string
                                  disableHelmController:
                                    description: "`disable-helm-controller`."
                                    type: boolean
                                  disableKubeProxy:
                                    description: "`disable-kube-proxy`."
                                    type: boolean
                                  disableNetworkPolicy:
                                    description: "`disable-network-policy`."
                                    type: boolean
                                type: object
                              kubernetesProcesses:
                                description: More arguments for the control plane's processes, each as `name=value`.
                                properties:
                                  kubeAPIServerArg:
                                    description: "`kube-apiserver-arg`."
                                    items:
                                      type: string
                                    type: array
                                  kubeControllerManagerArgs:
                                    description: "`kube-controller-manager-arg`."
                                    items:
                                      type: string
                                    type: array
                                  kubeSchedulerArgs:
                                    description: "`kube-scheduler-arg`."
                                    items:
                                      type: string
                                    type: array
                                type: object
                              listener:
                                description: Where the server answers.
                                properties:
                                  advertiseAddress:
                                    description: "`advertise-address`."
                                    type: string
                                  advertisePort:
                                    description: "`advertise-port`."
                                    format: int32
                                    maximum: 65535.0
                                    minimum: 0.0
                                    type: integer
                                  bindAddress:
                                    description: "`bind-address`."
                                    type: string
                                  httpsListenPort:
                                    description: "`https-listen-port`. If not set, the Cluster's `apiServerPort`."
                                    format: int32
                                    maximum: 65535.0
                                    minimum: 0.0
                                    type: integer
                                  tlsSan:
                                    description: "`tls-san`, separated by commas. The Cluster's endpoint is always one."
                                    type: string
                                type: object
                              networking:
                                description: The cluster's network.
                                properties:
                                  clusterCIDR:
                                    description: "`cluster-cidr`. If not set, the Cluster's pod ranges."
                                    type: string
                                  clusterDNS:
                                    description: "`cluster-dns`."
                                    type: string
                                  clusterDomain:
                                    description: "`cluster-domain`. If not set, the Cluster's `serviceDomain`."
                                    type: string
                                  flannelBackend:
                                    description: "`flannel-backend`."
                                    type: string
                                  serviceCIDR:
                                    description: "`service-cidr`. If not set, the Cluster's service ranges."
                                    type: string
                                  serviceNodePortRange:
                                    description: "`service-node-port-range`."
                                    type: string
                                type: object
                            type: object
                          version:
                            description: >-
                              The release of k3s. If not set, the Machine's version. A control plane ignores
                              it.
                            maxLength: 64
                            pattern: >-
                              ^v?(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$
                            type: string
                        type: object
                      machineTemplate:
                        description: >-
                          What the Machines are made from. The ClusterClass names the infrastructure's
                          template.
                        properties:
                          infrastructureRef:
                            description: CAPKK's form of `spec.infrastructureRef`.
                            nullable: true
                            properties:
                              apiVersion:
                                description: Its API group and a version, of which only the group counts.
                                maxLength: 317
                                pattern: ^[^/]+/[^/]+$
                                type: string
                              kind:
                                description: Its kind.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: Its name.
                                maxLength: 253
                                minLength: 1
                                type: string
                              namespace:
                                description: If set, the control plane's own.
                                type: string
                            required:
                            - apiVersion
                            - kind
                            - name
                            type: object
                          metadata:
                            description: |-
                              Labels and annotations for the Machines, their K3sConfigs and their infrastructure. A change
                              needs no rollout.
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
                          nodeDeletionTimeout:
                            description: CAPKK's form of `spec.deletion.nodeDeletionTimeoutSeconds`.
                            pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?(ns|us|µs|ms|s|m|h)){1,4})?$
                            type: string
                          nodeDrainTimeout:
                            description: CAPKK's form of `spec.deletion.nodeDrainTimeoutSeconds`, such as `90s`.
                            pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?(ns|us|µs|ms|s|m|h)){1,4})?$
                            type: string
                          spec:
                            description: The Machines' spec. Only a change of `infrastructureRef` needs a rollout.
                            properties:
                              deletion:
                                description: How long a Machine's deletion waits. 0 is for ever.
                                properties:
                                  nodeDeletionTimeoutSeconds:
                                    description: For the Node to be deleted. If not set, 10.
                                    format: int32
                                    maximum: 2147483647.0
                                    minimum: 0.0
                                    nullable: true
                                    type: integer
                                  nodeDrainTimeoutSeconds:
                                    description: For the drain.
                                    format: int32
                                    maximum: 2147483647.0
                                    minimum: 0.0
                                    nullable: true
                                    type: integer
                                  nodeVolumeDetachTimeoutSeconds:
                                    description: For volumes to be detached.
                                    format: int32
                                    maximum: 2147483647.0
                                    minimum: 0.0
                                    nullable: true
                                    type: integer
                                type: object
                              infrastructureRef:
                                description: The infrastructure's template, such as a KKMachineTemplate.
                                nullable: true
                                properties:
                                  apiGroup:
                                    description: Its API group.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  kind:
                                    description: Its kind.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: Its name.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - apiGroup
                                - kind
                                - name
                                type: object
                              readinessGates:
                                description: More conditions that a Machine needs to be ready.
                                items:
                                  description: A condition that a Machine needs to be ready.
                                  properties:
                                    conditionType:
                                      description: Its type.
                                      maxLength: 316
                                      minLength: 1
                                      type: string
                                    polarity:
                                      description: "`Negative` if false is the good status."
                                      enum:
                                      - Positive
                                      - Negative
                                      type: string
                                  required:
                                  - conditionType
                                  type: object
                                maxItems: 31
                                type: array
                              taints:
                                description: Taints for the Nodes. They need Cluster API's gate `MachineTaintPropagation`.
                                items:
                                  description: A taint for a Node.
                                  properties:
                                    effect:
                                      description: Its effect.
                                      enum:
                                      - NoSchedule
                                      - PreferNoSchedule
                                      - NoExecute
                                      type: string
                                    key:
                                      description: Its key.
                                      maxLength: 317
                                      minLength: 1
                                      type: string
                                    propagation:
                                      description: Whether it is kept on the Node, or set once.
                                      enum:
                                      - Always
                                      - OnInitialization
                                      type: string
                                    value:
                                      description: Its value.
                                      maxLength: 63
                                      type: string
                                  required:
                                  - effect
                                  - key
                                  - propagation
                                  type: object
                                maxItems: 64
                                type: array
                            type: object
                        type: object
                      rollout:
                        description: When to replace the servers though nothing has changed.
                        properties:
                          after:
                            description: Once this time has come, the servers that are older are replaced.
                            format: date-time
                            nullable: true
                            type: string
                        type: object
                      rolloutAfter:
                        description: CAPKK's form of `rollout.after`.
                        format: date-time
                        nullable: true
                        type: string
                      rolloutStrategy:
                        description: How servers are replaced.
                        properties:
                          rollingUpdate:
                            description: Its setting.
                            properties:
                              maxSurge:
                                description: |-
                                  1, the default, adds a server and then removes one. 0 removes first, and so needs no spare
                                  machine.
                                nullable: true
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be 0 or 1
                                  rule: string(self) == '0' || string(self) == '1'
                            type: object
                          type:
                            description: The only strategy.
                            enum:
                            - RollingUpdate
                            type: string
                        type: object
                    type: object
                type: object
            type: object
        required:
        - spec
        title: K3sControlPlaneTemplate
        type: object
    served: true
    storage: true
