# `cargo xtask generate` writes this file from the Rust types under host/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: k3sconfigtemplates.bootstrap.cluster.x-k8s.io
spec:
  group: bootstrap.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: K3sConfigTemplate
    plural: k3sconfigtemplates
    shortNames:
    - k3sct
    singular: k3sconfigtemplate
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: A K3sConfigTemplate is what a MachineDeployment makes K3sConfigs from.
        properties:
          spec:
            default: {}
            description: What K3sConfigs are made from.
            properties:
              template:
                default:
                  spec: {}
                description: What each K3sConfig is made from.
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
                    description: Its spec.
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
                type: object
            type: object
        required:
        - spec
        title: K3sConfigTemplate
        type: object
    served: true
    storage: true
