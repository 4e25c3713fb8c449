# A cluster of the ClusterClass `@CLASS@`. Cluster API needs CLUSTER_TOPOLOGY=true for it.
#include variables.yaml
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: @NAME@
spec:
  #include network.yaml
  topology:
    classRef:
      name: @CLASS@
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
