# A cluster from a ClusterClass, with an external datastore, and a MachinePool.
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: K3sControlPlaneTemplate
metadata: {name: class}
spec:
  template:
    spec:
      k3sConfigSpec:
        serverConfiguration:
          database:
            dataStoreEndPointFrom:
              secret: {name: datastore, key: endpoint}
---
apiVersion: v1
kind: Secret
metadata: {name: datastore}
stringData: {endpoint: "postgres://k3s:hunter2@db/k3s"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha7
kind: MockClusterTemplate
metadata: {name: class}
spec:
  template:
    spec: {size: small}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: class}
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha7, kind: MockClusterTemplate, name: class}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta1, kind: K3sControlPlaneTemplate, name: class}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha7, kind: MockMachineTemplate, name: new}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: new}
spec:
  topology:
    classRef: {name: class}
    version: v1.33.4+k3s1
    controlPlane:
      replicas: 2
      deletion: {nodeDrainTimeoutSeconds: 7}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha7
kind: MockMachinePool
metadata: {name: pool}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: K3sConfig
metadata:
  name: pool
  labels: {cluster.x-k8s.io/watch-filter: ours}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata: {name: pool}
spec:
  clusterName: new
  replicas: 0
  template:
    spec:
      clusterName: new
      version: v1.33.4
      bootstrap:
        configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: K3sConfig, name: pool}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: MockMachinePool, name: pool}
