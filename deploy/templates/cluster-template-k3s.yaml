# Written by `cargo xtask generate` from deploy/templates/source.
# A cluster whose control planes share a virtual address, which kube-vip holds.
# It runs k3s, and needs the providers `keyway-k3s`. The version may be as v1.34.3+k3s1.
#
#   CLUSTER_NAME, KUBERNETES_VERSION, WORKER_MACHINE_COUNT
#   CONTROL_PLANE_MACHINE_COUNT
#   CONTROL_PLANE_ENDPOINT_IP  a free address on the control planes' network segment
#   VIP_NETWORK_INTERFACE      where that address goes (the default route's interface)
#   KUBE_VIP_IMAGE             (ghcr.io/kube-vip/kube-vip:v1.2.3)
#   INSTANCES                  the hosts, on one line: [{name: a, address: 192.0.2.11}, ...]
#   SSH_SECRET                 a Secret with ssh-privatekey or password (keyway-ssh)
#   SSH_USER                   root, or a user with sudo (root)
#   POD_CIDR, SERVICE_CIDR     the cluster's ranges (10.244.0.0/16, 10.96.0.0/12)
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  distribution: k3s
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
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: K3sConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec: {}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: K3sControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  version: ${KUBERNETES_VERSION}
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  rolloutStrategy:
    rollingUpdate:
      # From three servers on this is 0: an old one goes before a new one comes, so an upgrade
      # needs no spare host. For one it is 1.
      maxSurge: 0${CONTROL_PLANE_MACHINE_COUNT##[3-9]}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: KKMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  k3sConfigSpec:
    files:
      - path: /var/lib/rancher/k3s/agent/pod-manifests/kube-vip.yaml
        owner: root:root
        permissions: "0600"
        content: |
          apiVersion: v1
          kind: Pod
          metadata:
            name: kube-vip
            namespace: kube-system
          spec:
            hostNetwork: true
            priorityClassName: system-node-critical
            hostAliases:
              - ip: 127.0.0.1
                hostnames: [kubernetes]
            containers:
              - name: kube-vip
                image: ${KUBE_VIP_IMAGE:=ghcr.io/kube-vip/kube-vip:v1.2.3}
                imagePullPolicy: IfNotPresent
                args: [manager]
                env:
                  - {name: address, value: "${CONTROL_PLANE_ENDPOINT_IP}"}
                  - {name: vip_interface, value: ${VIP_NETWORK_INTERFACE:=""}}
                  - {name: port, value: "6443"}
                  - {name: vip_arp, value: "true"}
                  - {name: cp_enable, value: "true"}
                  - {name: cp_namespace, value: kube-system}
                  - {name: vip_leaderelection, value: "true"}
                  - {name: vip_leasename, value: plndr-cp-lock}
                  - {name: vip_leaseduration, value: "15"}
                  - {name: vip_renewdeadline, value: "10"}
                  - {name: vip_retryperiod, value: "2"}
                  - name: vip_nodename
                    valueFrom:
                      fieldRef: {fieldPath: spec.nodeName}
                securityContext:
                  capabilities:
                    add: [NET_ADMIN, NET_RAW]
                    drop: [ALL]
                volumeMounts:
                  - name: kubeconfig
                    mountPath: /etc/kubernetes/admin.conf
                    readOnly: true
            volumes:
              - name: kubeconfig
                hostPath:
                  path: /etc/rancher/k3s/k3s.yaml
                  type: File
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
    kind: K3sControlPlane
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
          kind: K3sConfigTemplate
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
