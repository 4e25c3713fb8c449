# A cluster in the shapes of CAPKK 3 and of Cluster API's v1beta1, with every field of CAPKK's k3s kinds.
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: old}
spec:
  clusterNetwork:
    pods: {cidrBlocks: [10.233.64.0/18]}
  infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha7, kind: MockCluster, name: old}
  controlPlaneRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta1, kind: K3sControlPlane, name: old}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: K3sControlPlane
metadata: {name: old}
spec:
  replicas: 3
  version: 1.33.4
  rolloutAfter: "2020-01-01T00:00:00Z"
  rolloutStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1}
  machineTemplate:
    metadata:
      labels: {tier: gold}
    infrastructureRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1alpha7
      kind: MockMachineTemplate
      name: old
      namespace: default
    nodeDrainTimeout: 1m30s
    nodeDeletionTimeout: 20s
  k3sConfigSpec:
    preK3sCommands: [echo before]
    postK3sCommands: [echo after]
    files:
      - {path: /etc/a, owner: "root:root", permissions: "0640", encoding: base64, append: true, content: YQ==}
      - path: /etc/b
        contentFrom:
          secret: {name: extra, key: b}
    serverConfiguration:
      database: {dataStoreEndPoint: "", dataStoreCAFile: "", dataStoreCertFile: "", dataStoreKeyFile: "", clusterInit: true}
      listener: {bindAddress: 0.0.0.0, httpsListenPort: 6443, advertiseAddress: "", advertisePort: 6443, tlsSan: api.example}
      networking:
        clusterCIDR: ""
        serviceCIDR: 10.233.0.0/18
        serviceNodePortRange: 30000-31000
        clusterDNS: 10.233.0.10
        clusterDomain: old.local
        flannelBackend: none
      kubernetesComponents:
        disable: traefik,servicelb
        disableKubeProxy: true
        disableNetworkPolicy: true
        disableHelmController: true
      kubernetesProcesses:
        kubeAPIServerArg: [v=1]
        kubeControllerManagerArgs: [v=1]
        kubeSchedulerArgs: [v=1]
      agent:
        node: {nodeName: "{{ ds.meta_data.local_hostname }}"}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: K3sConfigTemplate
metadata: {name: old}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: old-agents}
spec:
  clusterName: old
  replicas: 1
  selector:
    matchLabels: {}
  template:
    spec:
      clusterName: old
      version: v1.33.4
      bootstrap:
        configRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta1, kind: K3sConfigTemplate, name: old}
      infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha7, kind: MockMachineTemplate, name: old}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: K3sConfig
metadata: {name: unused}
spec:
  version: v1.33.4
  cluster: {token: a, tokenFile: /b, server: "https://c:6443"}
  agentConfiguration:
    node: {nodeName: a, nodeLabels: [a=b], nodeTaints: ["a=b:NoSchedule"], seLinux: true, lbServerPort: 6445, dataDir: /data}
    runtime: {containerRuntimeEndpoint: /run/a.sock, pauseImage: pause, privateRegistry: /etc/a.yaml}
    networking: {nodeIP: 10.0.0.1, nodeExternalIP: 10.0.0.2, resolvConf: /etc/resolv.conf}
    kubernetesAgentProcesses: {kubeletArgs: [v=1], kubeProxyArgs: [v=1]}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: K3sControlPlaneTemplate
metadata: {name: unused}
spec:
  template:
    spec:
      k3sConfigSpec: {}
      machineTemplate: {nodeDrainTimeout: 5m, nodeDeletionTimeout: 0s}
      rolloutAfter: "2020-01-01T00:00:00Z"
      rolloutStrategy:
        rollingUpdate: {maxSurge: "0"}
