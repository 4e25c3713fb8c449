//! Takes over a node that CAPKK 3 has made, or what it has left of one.

use keyway_sdk::{Changes, Command, Machine, Problem, Result};

use crate::{Cx, PROGRAMS, kubelet, manifests};

pub const READ_LINK: &str = "readlink --";
/// CAPKK's links to [`PROGRAMS`], in their order.
pub const LINKS: [&str; 3] = ["/usr/bin/kubeadm", "/usr/bin/kubelet", "/usr/bin/kubectl"];
pub const SCRIPTS: &str = "/usr/local/bin/kube-scripts";
const ETCD: &str = "/var/lib/etcd";
/// Podman and nerdctl keep their networks beside the cluster's.
const SHARED: [&str; 3] = ["/etc/cni", "/etc/cni/net.d", "/var/lib/cni"];

pub fn adopt(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let [drop_in] = machine.read([kubelet::CAPKK_DROP_IN])?;
    let [files, keys, data, pods, etcd, networks] = machine
        .list([
            "/etc/kubernetes",
            "/etc/kubernetes/pki",
            "/run/kubeadm",
            manifests::FOLDER,
            ETCD,
            "/etc/cni/net.d",
        ])?
        .map(Option::unwrap_or_default);
    let joined = files.iter().any(|name| name == "kubelet.conf");
    if !joined && drop_in.is_none() && keys.is_empty() && data.is_empty() {
        return Ok(());
    }
    ensure_same_name(cx, drop_in.as_deref().unwrap_or_default())?;
    let [a, b, c] = LINKS.map(|link| Command::new(READ_LINK).arg(link));
    let [active, targets @ ..] = machine.query([Command::new(kubelet::COMMAND_LINE), a, b, c])?;
    if active.stdout.contains("path=") && !active.stdout.contains(kubelet::PROGRAM) {
        return Err(Problem::new(
            format!(
                "the node's kubelet is not {}, so CAPKK did not install it",
                kubelet::PROGRAM
            ),
            "replace the Machine instead",
        ));
    }

    // With no static pod, the data is that of an etcd of the user's.
    let owns_etcd = etcd.is_empty() || pods.iter().any(|name| name == "etcd.yaml");
    let shares = (networks.iter()).any(|name| name.contains("podman") || name.contains("nerdctl"));
    let mut state = crate::state();
    state.retain(|path| match *path {
        ETCD => owns_etcd,
        "/opt/cni" => false,
        path => !(shares && SHARED.contains(&path)),
    });
    out.reserve(&state);
    out.reserve(&[SCRIPTS]);
    for ((link, target), (_, program)) in LINKS.iter().zip(targets).zip(PROGRAMS) {
        if target.text() == Some(program) {
            out.remove(link);
        }
        out.remove(program);
    }
    kubelet::PATHS.iter().for_each(|path| out.remove(path));
    out.stop(kubelet::SERVICE);
    Ok(())
}

/// An address may have passed to another machine since CAPKK last logged in.
fn ensure_same_name(cx: &Cx, drop_in: &str) -> Result<()> {
    let rest = drop_in.split("--hostname-override=").nth(1);
    match rest.and_then(|rest| rest.split([' ', '"', '\n']).next()) {
        Some(name) if !name.eq_ignore_ascii_case(&cx.request.host.name) => Err(Problem::new(
            format!(
                "the machine is the node {name:?}, not {:?}",
                cx.request.host.name
            ),
            "correct the host's address",
        )),
        _ => Ok(()),
    }
}
