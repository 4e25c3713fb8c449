#!/bin/sh
# Does to a host what CAPKK 3.1 does, one phase a call. Its downloads are in place already.
# usage: host.sh prepare NAME CLUSTER [ADDRESS NAME]... | kubelet NAME ADDRESS | runtime REGISTRY | delete
#
# Left out, because the lab's hosts share a kernel: swap, modules, and applying kernel settings
# outside net. iptables stays on nftables, the only kind that the lab's kube-proxy image has.
set -eu
bin=/usr/local/bin units=/etc/systemd/system

prepare() {
    name=$1 cluster=$2
    shift 2
    useradd --system --no-create-home --shell /sbin/nologin --comment 'Kubernetes user' kube
    hostnamectl set-hostname "$name"
    mkdir -p $bin/kube-scripts /etc/kubernetes/pki /etc/kubernetes/manifests /etc/cni/net.d \
        /opt/cni/bin /var/lib/calico /usr/libexec/kubernetes/kubelet-plugins/volume/exec
    chown -R kube $bin/kube-scripts /etc/kubernetes /etc/cni /opt/cni /var/lib/calico \
        /usr/libexec/kubernetes
    mkdir -m 0777 /tmp/kubekey
    printf '#!/bin/sh\n' >$bin/kube-scripts/initOS.sh
    chmod +x $bin/kube-scripts/initOS.sh

    printf '%s\n' 'net.ipv4.ip_forward = 1' 'net.bridge.bridge-nf-call-arptables = 1' \
        'net.bridge.bridge-nf-call-ip6tables = 1' 'net.bridge.bridge-nf-call-iptables = 1' \
        'net.ipv4.ip_local_reserved_ports = 30000-32767' 'vm.max_map_count = 262144' \
        'vm.swappiness = 1' 'fs.inotify.max_user_instances = 524288' \
        'kernel.pid_max = 65535' >>/etc/sysctl.conf
    grep '^net\.' /etc/sysctl.conf | sysctl --quiet --ignore --load=-
    mkdir -p /etc/modules-load.d
    printf '%s\n' br_netfilter overlay >/etc/modules-load.d/kubekey-br_netfilter.conf
    echo nf_conntrack >/etc/modules-load.d/kube_proxy-ipvs.conf

    {
        grep -v '^127\.0\.1\.1' /etc/hosts
        echo "127.0.1.1      $name"
        echo '# kubekey hosts BEGIN'
        while [ $# -gt 0 ]; do
            echo "$1  $2.$cluster $2"
            shift 2
        done
        echo '# kubekey hosts END'
    } >/tmp/kubekey/hosts
    cat /tmp/kubekey/hosts >/etc/hosts
    rm /tmp/kubekey/hosts
}

kubelet() {
    chmod +x $bin/kubeadm $bin/kubelet $bin/kubectl
    tar -xzf /opt/cni/bin/cni-plugins-*.tgz -C /opt/cni/bin
    ln -s $bin/kubelet $bin/kubeadm /usr/bin
    cat >$units/kubelet.service <<END
[Unit]
Description=kubelet
[Service]
ExecStart=$bin/kubelet
Restart=always
RestartSec=10s
[Install]
WantedBy=multi-user.target
END
    mkdir -m 0777 $units/kubelet.service.d
    cat >$units/kubelet.service.d/kubelet.conf <<END
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
Environment="KUBELET_EXTRA_ARGS=--node-ip=$2 --hostname-override=$1"
ExecStart=
ExecStart=$bin/kubelet \$KUBELET_KUBECONFIG_ARGS \$KUBELET_CONFIG_ARGS \$KUBELET_KUBEADM_ARGS \$KUBELET_EXTRA_ARGS
END
    systemctl enable --quiet kubelet
}

# sandbox_image and restrict_oom_score_adj are the lab's needs, not CAPKK's doing.
runtime() {
    cri='plugins."io.containerd.grpc.v1.cri"' socket=unix:///var/run/containerd/containerd.sock
    tar -xzf $bin/containerd-*.tar.gz -C /usr/local
    tar -xzf $bin/crictl-*.tar.gz -C $bin
    chmod +x /usr/local/sbin/runc
    printf '%s\n' "runtime-endpoint: $socket" "image-endpoint: $socket" 'timeout: 5' >/etc/crictl.yaml
    mkdir -m 0777 /etc/containerd
    cat >/etc/containerd/config.toml <<END
version = 2
root = "/var/lib/containerd"
state = "/run/containerd"
[$cri]
sandbox_image = "$1/pause:3.10"
restrict_oom_score_adj = true
[$cri.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[$cri.containerd.runtimes.runc.options]
SystemdCgroup = true
[$cri.cni]
bin_dir = "/opt/cni/bin"
conf_dir = "/etc/cni/net.d"
[$cri.registry.mirrors."docker.io"]
endpoint = ["https://registry-1.docker.io"]
[$cri.registry.mirrors."$1"]
endpoint = ["http://$1"]
END
    cat >$units/containerd.service <<END
[Unit]
Description=containerd
After=network.target local-fs.target
[Service]
Type=notify
ExecStart=$bin/containerd
Delegate=yes
KillMode=process
Restart=always
TasksMax=infinity
LimitNOFILE=1048576
LimitMEMLOCK=infinity
OOMScoreAdjust=-999
[Install]
WantedBy=multi-user.target
END
    systemctl daemon-reload
    systemctl enable --quiet --now containerd
}

# On a host that never ran kubeadm, only this much of CAPKK's clean-up has an effect.
delete() {
    rm -r /etc/kubernetes /etc/cni /var/lib/calico /tmp/kubekey $bin/kube-scripts \
        $units/kubelet.service $units/kubelet.service.d
    systemctl daemon-reload
    systemctl restart containerd
}

"$@"
