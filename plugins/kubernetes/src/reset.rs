//! Stops the node, then clears what its pods have left in the kernel.

use keyway_sdk::{Changes, Command, Machine, Result};

use crate::{Cx, kubelet, network};

pub const PROBE: &str = "/usr/local/bin/kubeadm version";
/// With no kubeconfig, kubeadm asks neither the API server nor etcd, which may both be gone.
/// Cluster API has removed the Node and the etcd member by now.
const KUBEADM_RESET: &str = "/usr/local/bin/kubeadm reset --force --kubeconfig /nonexistent";
const ETCD: &str = "/etc/kubernetes/manifests/etcd.yaml";
const STOP_PODS: &str = "systemctl stop kubepods.slice";
pub const RUNS: [&str; 2] = [KUBEADM_RESET, STOP_PODS];

pub fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let [before, config, etcd] =
        machine.read([network::LEFTOVERS.record, kubelet::CONFIG, ETCD])?;
    // The record is this plugin's first change, so without it there is nothing of ours.
    if before.is_none() && !cx.progress.adopted {
        return Ok(());
    }
    if cx.round == 0 && (cx.progress.bootstrapped || config.is_some()) {
        out.stop(kubelet::SERVICE);
        let [kubeadm] = machine.query([Command::new(PROBE)])?;
        if kubeadm.ok() {
            let socket = cx
                .exports
                .cri_socket
                .iter()
                .map(|socket| format!("--cri-socket={socket}"));
            // With no static pod to go by, kubeadm would empty /var/lib/etcd, whoever owns it.
            let spare = etcd.is_none().then_some("--skip-phases=remove-etcd-member");
            let reset = Command::new(KUBEADM_RESET).args(socket).args(spare);
            out.run("kubeadm-reset", reset.timeout(600));
        }
        // This ends the pods that kubeadm could not reach, which would put their rules back.
        out.run("stop-pods", Command::new(STOP_PODS).timeout(300));
        network::clear_kube_vip(cx, machine, before.as_deref(), out)?;
        out.again();
        return Ok(());
    }
    network::LEFTOVERS.clear(cx, machine, before.as_deref(), out)
}
