#
#   CLUSTER_NAME, KUBERNETES_VERSION, WORKER_MACHINE_COUNT
#if single
#   CONTROL_PLANE_ENDPOINT_IP  the address of the host that is to be the control plane
#else
#   CONTROL_PLANE_MACHINE_COUNT
#   CONTROL_PLANE_ENDPOINT_IP  a free address on the control planes' network segment
#   VIP_NETWORK_INTERFACE      where that address goes (the default route's interface)
#   KUBE_VIP_IMAGE             (ghcr.io/kube-vip/kube-vip:v1.2.3)
#end
#if topology
#   KUBE_VIP_ENABLED           false if something else serves that address (true)
#   INSTANCES                  the hosts, on one line (none: the namespace's KKHosts)
#end
#if pool
#   HOST_SELECTOR              which KKHosts, on one line: {matchLabels: {site: a}} (all)
#end
#if default single docker ignition airgap
#   INSTANCES                  the hosts, on one line: [{name: a, address: 192.0.2.11}, ...]
#end
#if airgap
#   FILES_URL                  where the folder of `keyway artifacts pull` is served
#end
#   SSH_SECRET                 a Secret with ssh-privatekey or password (keyway-ssh)
#   SSH_USER                   root, or a user with sudo (root)
#   POD_CIDR, SERVICE_CIDR     the cluster's ranges (10.244.0.0/16, 10.96.0.0/12)
