//! Stops the node, then clears what its pods have left in the kernel.

use keyway_sdk::{Changes, Command, Machine, Result};

use crate::{Cx, kubelet, network};

pub const PROBE: &str = "/usr/local/bin/kubeadm version";
/// With no kubeconfig, kubeadm asks neither the API server nor etcd, which may both be gone.
/// Cluster API has removed the Node and the etcd member by now.
const KUBEADM_RESET: &str = "/usr/local/bin/kubeadm reset --force --kubeconfig /nonexistent";
const STOP_PODS: &str = "systemctl stop kubepods.slice";
pub const RUNS: [&str; 2] = [KUBEADM_RESET, STOP_PODS];

pub fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    // The record is this plugin's first change, so without it there is nothing of ours.
    let [Some(before), config] = machine.read([network::LEFTOVERS.record, kubelet::CONFIG])? else {
        return Ok(());
    };
    if cx.round == 0 && (cx.progress.bootstrapped || config.is_some()) {
        out.stop(kubelet::SERVICE);
        let [kubeadm] = machine.query([Command::new(PROBE)])?;
        if kubeadm.ok() {
            let socket = cx
                .exports
                .cri_socket
                .iter()
                .map(|socket| format!("--cri-socket={socket}"));
            out.run(
                "kubeadm-reset",
                Command::new(KUBEADM_RESET).args(socket).timeout(600),
            );
        }
        // This ends the pods that kubeadm could not reach, which would put their rules back.
        out.run("stop-pods", Command::new(STOP_PODS).timeout(300));
        out.again();
        return Ok(());
    }
    network::LEFTOVERS.clear(
        machine,
        &before,
        &network::virtual_addresses(cx, machine)?,
        out,
    )
}
