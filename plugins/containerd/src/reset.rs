//! Ends the containers and shims, which outlive the service.

use keyway_sdk::{Changes, Command, Machine, Result};

use crate::{Cx, SERVICE, installation};

pub const KILL_SHIMS: &str = "systemctl kill --signal=SIGKILL containerd.service";
/// runc works while containerd is down, and takes a container that has just ended as deleted.
pub const DELETE: &str = "runc --root";
const CONTAINERS: &str = "/run/containerd/runc";
const SHIM_SOCKETS: &str = "/run/containerd/s";

pub fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let ours = cx.manages(installation::UNIT);
    if !ours && !cx.manages(&installation::drop_in()) && !cx.progress.adopted {
        return Ok(());
    }
    let [namespaces, shims] = machine
        .list([CONTAINERS, SHIM_SOCKETS])?
        .map(Option::unwrap_or_default);
    // A containerd that was there before keeps all but the containers of Kubernetes.
    let namespaces = namespaces
        .iter()
        .filter(|&namespace| ours || namespace == "k8s.io");
    let roots: Vec<String> = namespaces
        .map(|namespace| format!("{CONTAINERS}/{namespace}"))
        .collect();
    if !roots.is_empty() {
        let listings = machine.list_all(&roots.iter().map(String::as_str).collect::<Vec<_>>())?;
        for (root, containers) in roots.iter().zip(listings) {
            for id in containers.unwrap_or_default() {
                out.run(
                    &format!("delete {id}"),
                    Command::new(DELETE).args([root, "delete", "--force", &id]),
                );
            }
        }
    }
    if ours && !shims.is_empty() {
        // The shims stay in the stopped service's control group.
        out.stop(SERVICE);
        out.run("kill-shims", Command::new(KILL_SHIMS));
        // A second try must not kill again: that fails once the service is unloaded.
        out.remove(SHIM_SOCKETS);
    }
    Ok(())
}
