apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: shop
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [10.233.64.0/18]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: KKCluster
    name: shop-metal
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKCluster
metadata:
  name: shop-metal
  creationTimestamp: null
spec:
  distribution: k8s
  component:
    zone:
    overrides:
      - id: runc
        arch: amd64
        version: v1.1.5
        checksum:
          value: ""
  nodes:
    auth:
      user: ubuntu
      password: hunter2
      timeout: 30000000000
    instances:
      - name: Node-A
        address: 192.0.2.1
        roles: [control-plane]
      - address: 192.0.2.2
        internalAddress: ""
        auth:
          secret: login
  controlPlaneEndpoint:
    host: ""
    port: 0
  controlPlaneLoadBalancer:
    host: 192.0.2.100
  registry:
    apiVersion: v1
    kind: Registry
    privateRegistry: registry.example:5000
    namespaceOverride: ""
    auth:
      username: robot
      password: hunter3
      certsPath: ""
      insecureSkipVerify: false
      plainHTTP: true
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKMachineTemplate
metadata:
  name: workers
spec:
  template:
    spec:
      roles: [worker]
      containerManager:
        version: 1.7.24
      repository:
        iso: none
---
apiVersion: v1
kind: Secret
metadata:
  name: login
data:
  password: b2xk
  passphrase: aHVudGVyNA==
stringData:
  password: hunter5
  privateKey: |
    line one
    line two
