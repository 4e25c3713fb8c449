#if single
# A cluster with one control plane, whose own address is the endpoint.
#else
# A cluster whose control planes share a virtual address, which kube-vip holds.
#end
#if k3s
# It runs k3s, and needs the providers `keyway-k3s`. The version may be as v1.34.3+k3s1.
#end
#if pool
# It takes its hosts from the namespace's KKHosts.
#end
#if docker
# Its containers run in Docker, through cri-dockerd.
#end
#if ignition
# Its bootstrap data is in Ignition's format.
#end
#if airgap
# It needs no internet, if the folder of files has kube-vip's image too.
#end
#include variables.yaml
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKCluster
metadata:
  name: @NAME@
spec:
  #if k3s
  distribution: k3s
  #end
  controlPlaneLoadBalancer:
    host: "${CONTROL_PLANE_ENDPOINT_IP}"
  nodes:
    auth:
      user: ${SSH_USER:=root}
      secret: ${SSH_SECRET:=keyway-ssh}
    #if pool
    selector: ${HOST_SELECTOR:=null}
    #else
    instances: ${INSTANCES}
    #end
  #if airgap
  component:
    host: "${FILES_URL}"
    imageArchives: true
  #end
---
#include machine-templates.yaml
---
apiVersion: controlplane.cluster.x-k8s.io/@API@
kind: @FAMILY@ControlPlane
metadata:
  name: @NAME@-control-plane
spec:
  version: ${KUBERNETES_VERSION}
  #if single
  replicas: 1
  #else
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  #if k3s
  rolloutStrategy:
    rollingUpdate:
      # From three servers on this is 0: an old one goes before a new one comes, so an upgrade
      # needs no spare host. For one it is 1.
      maxSurge: 0${CONTROL_PLANE_MACHINE_COUNT##[3-9]}
  #else
  rollout:
    strategy:
      type: RollingUpdate
      rollingUpdate:
        # From three control planes on this is 0: an old one goes before a new one comes, so an
        # upgrade needs no spare host. For one it is 1, as Cluster API demands.
        maxSurge: 0${CONTROL_PLANE_MACHINE_COUNT##[3-9]}
  #end
  #end
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: KKMachineTemplate
        name: @NAME@-control-plane
  #if k3s
  k3sConfigSpec:
    files:
      #include kube-vip.yaml
  #else
  kubeadmConfigSpec:
    #if ignition
    format: ignition
    #end
    initConfiguration:
      #include node.yaml
    joinConfiguration:
      #include node.yaml
    #if default pool docker ignition airgap
    files:
      #include kube-vip.yaml
    postKubeadmCommands:
      #include kube-vip-login.yaml
    #end
  #end
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: @NAME@
spec:
  #include network.yaml
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: KKCluster
    name: @NAME@
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: @FAMILY@ControlPlane
    name: @NAME@-control-plane
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: @NAME@-workers
spec:
  clusterName: @NAME@
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels: {}
  #include worker-rollout.yaml
  template:
    spec:
      clusterName: @NAME@
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: @FAMILY@ConfigTemplate
          name: @NAME@-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: KKMachineTemplate
        name: @NAME@-workers
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: @NAME@-control-plane
spec:
  clusterName: @NAME@
  selector:
    matchLabels:
      cluster.x-k8s.io/control-plane: ""
  #include health-checks.yaml
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: @NAME@-workers
spec:
  clusterName: @NAME@
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: @NAME@-workers
  #include health-checks.yaml
  #include worker-remediation.yaml
