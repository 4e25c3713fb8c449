# A cluster whose control planes share a virtual address, which kube-vip holds.
#
#   CLUSTER_NAME, KUBERNETES_VERSION, WORKER_MACHINE_COUNT, CONTROL_PLANE_MACHINE_COUNT
#   CONTROL_PLANE_ENDPOINT_IP  a free address on the control planes' network segment
#   INSTANCES                  the hosts, on one line: [{name: a, address: 192.0.2.11}, ...]
#   SSH_SECRET                 a Secret with ssh-privatekey or password (keyway-ssh)
#   SSH_USER                   root, or a user with sudo (root)
#   POD_CIDR, SERVICE_CIDR     the cluster's ranges (10.244.0.0/16, 10.96.0.0/12)
#   VIP_NETWORK_INTERFACE      where the address goes (the default route's interface)
#   KUBE_VIP_IMAGE             (ghcr.io/kube-vip/kube-vip:v1.2.3)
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
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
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
    preKubeadmCommands:
      # admin.conf has no rights until `kubeadm init` ends, and that needs the address first.
      # The newer file tells init from join, whatever an earlier cluster left on the host.
      - |
        if [ "$(ls -t /run/kubeadm/kubeadm.yaml /run/kubeadm/kubeadm-join-config.yaml 2>/dev/null | head -n 1)" = /run/kubeadm/kubeadm.yaml ]; then
          sed -i 's#path: /etc/kubernetes/admin.conf#path: /etc/kubernetes/super-admin.conf#' /etc/kubernetes/manifests/kube-vip.yaml
        fi
    files:
      - path: /etc/kubernetes/manifests/kube-vip.yaml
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
                args: [manager]
                env:
                  - {name: address, value: "${CONTROL_PLANE_ENDPOINT_IP}"}
                  - {name: port, value: "6443"}
                  - {name: vip_interface, value: ${VIP_NETWORK_INTERFACE:=""}}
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
                  path: /etc/kubernetes/admin.conf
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
  name: ${CLUSTER_NAME}
spec:
  clusterName: ${CLUSTER_NAME}
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: ${CLUSTER_NAME}
  checks:
    # An hour, for a host behind a slow link.
    nodeStartupTimeoutSeconds: 3600
    unhealthyNodeConditions:
      - {type: Ready, status: Unknown, timeoutSeconds: 600}
  remediation:
    # Many at once is a fault of the network, which resetting hosts does not mend.
    triggerIf:
      unhealthyLessThanOrEqualTo: 40%
