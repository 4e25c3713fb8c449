# `cargo xtask generate` writes this file from the Rust types under host/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: k3sconfigs.bootstrap.cluster.x-k8s.io
spec:
  group: bootstrap.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: K3sConfig
    plural: k3sconfigs
    shortNames:
    - k3sc
    singular: k3sconfig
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
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A K3sConfig becomes the cloud-config that makes one machine a k3s server or
          agent.
        properties:
          spec:
            default: {}
            description: What a machine is given.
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
          status:
            description: How far a K3sConfig is.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready` and `Paused`."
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
              dataSecretName:
                description: The Secret that holds the cloud-config.
                type: string
              initialization:
                description: What Cluster API waits for.
                properties:
                  dataSecretCreated:
                    description: Whether the cloud-config has been written.
                    type: boolean
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: K3sConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
