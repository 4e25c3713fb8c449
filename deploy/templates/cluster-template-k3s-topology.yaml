# Written by `cargo xtask generate` from deploy/templates/source.
# A cluster of the ClusterClass `keyway-k3s`. Cluster API needs CLUSTER_TOPOLOGY=true for it.
#
#   CLUSTER_NAME, KUBERNETES_VERSION, WORKER_MACHINE_COUNT
#   CONTROL_PLANE_MACHINE_COUNT
#   CONTROL_PLANE_ENDPOINT_IP  a free address on the control planes' network segment
#   VIP_NETWORK_INTERFACE      where that address goes (the default route's interface)
#   KUBE_VIP_IMAGE             (ghcr.io/kube-vip/kube-vip:v1.2.3)
#   KUBE_VIP_ENABLED           false if something else serves that address (true)
#   INSTANCES                  the hosts, on one line (none: the namespace's KKHosts)
#   SSH_SECRET                 a Secret with ssh-privatekey or password (keyway-ssh)
#   SSH_USER                   root, or a user with sudo (root)
#   POD_CIDR, SERVICE_CIDR     the cluster's ranges (10.244.0.0/16, 10.96.0.0/12)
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
  topology:
    classRef:
      name: keyway-k3s
    version: ${KUBERNETES_VERSION}
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
        - class: worker
          name: workers
          replicas: ${WORKER_MACHINE_COUNT}
    variables:
      - name: endpoint
        value: "${CONTROL_PLANE_ENDPOINT_IP}"
      - name: nodes
        value:
          auth:
            user: ${SSH_USER:=root}
            secret: ${SSH_SECRET:=keyway-ssh}
          instances: ${INSTANCES:=[]}
      - name: kubeVip
        value:
          enabled: ${KUBE_VIP_ENABLED:=true}
          image: ${KUBE_VIP_IMAGE:=ghcr.io/kube-vip/kube-vip:v1.2.3}
          interface: ${VIP_NETWORK_INTERFACE:=""}
