# Written by `cargo xtask generate` from deploy/templates/source.
# A cluster with one control plane, whose own address is the endpoint.
#
#   CLUSTER_NAME, KUBERNETES_VERSION, WORKER_MACHINE_COUNT
#   CONTROL_PLANE_ENDPOINT_IP  the address of the host that is to be the control plane
#   INSTANCES                  the hosts, on one line: [{name: a, address: 192.0.2.11}, ...]
#   SSH_SECRET                 a Secret with ssh-privatekey or password (keyway-ssh)
#   SSH_USER                   root, or a user with sudo (root)
#   POD_CIDR, SERVICE_CIDR     the cluster's ranges (10.244.0.0/16, 10.96.0.0/12)
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  controlPlaneLoadBalancer:
    host: "${CONTROL_PLANE_ENDPOINT_IP}"
  nodes:
    auth:
      user: ${SSH_USER:=root}
      secret: ${SSH_SECRET:=keyway-ssh}
    instances: ${INSTANCES}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      roles: [control-plane]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec:
      roles: [worker]
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.local_hostname }}"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  version: ${KUBERNETES_VERSION}
  replicas: 1
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: KKMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.local_hostname }}"
    joinConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.local_hostname }}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=10.244.0.0/16}"]
    services:
      cidrBlocks: ["${SERVICE_CIDR:=10.96.0.0/12}"]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: KKCluster
    name: ${CLUSTER_NAME}
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels: {}
  rollout:
    # An old worker goes before a new one comes, so an upgrade needs no spare host.
    strategy:
      type: RollingUpdate
      rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: KKMachineTemplate
        name: ${CLUSTER_NAME}-workers
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      cluster.x-k8s.io/control-plane: ""
  checks:
    # An hour, for a host behind a slow link.
    nodeStartupTimeoutSeconds: 3600
    unhealthyNodeConditions:
      - {type: Ready, status: Unknown, timeoutSeconds: 600}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: ${CLUSTER_NAME}-workers
  checks:
    # An hour, for a host behind a slow link.
    nodeStartupTimeoutSeconds: 3600
    unhealthyNodeConditions:
      - {type: Ready, status: Unknown, timeoutSeconds: 600}
  remediation:
    # Many at once is a fault of the network, which resetting hosts does not mend.
    triggerIf:
      unhealthyLessThanOrEqualTo: 50%
