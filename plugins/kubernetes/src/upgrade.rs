//! Takes a running node to another version, in kubeadm's order: kubeadm, its `upgrade`, kubelet.
//!
//! A try may stop at any point, so each round finds out on the machine what is left to do.
//! kubelet is replaced last, and so its version tells whether kubeadm has finished.

use keyway_sdk::{Changes, Command, Machine, Problem, Result, Version, node};

use crate::{Cx, check, cluster, kubelet, manifests, offline};

const KUBEADM: &str = "/usr/local/bin/kubeadm";
const KUBEADM_VERSION: &str = "/usr/local/bin/kubeadm version --output short";
const KUBELET_VERSION: &str = "/usr/local/bin/kubelet --version";
pub const QUERIES: [&str; 2] = [KUBEADM_VERSION, KUBELET_VERSION];
pub const RUN: &str = "/usr/local/bin/kubeadm upgrade";
/// Where Cluster API's manual puts kubeadm's patches.
const PATCHES: &str = "/etc/kubernetes/patches";
/// Four images to pull, and kubeadm's five minutes for each of four components.
const TIMEOUT_SECONDS: u32 = 3600;

/// How far the machine has come.
struct Node {
    kubeadm: Option<Version>,
    kubelet: Version,
    /// The version in its manifest, on a control plane.
    api_server: Option<Version>,
    joined: bool,
    has_patches: bool,
}

pub fn upgrade(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let (wanted, node) = (cx.kubernetes()?, Node::find(machine)?);
    let is_behind = |version: &Version| version.numbers() != wanted.numbers();
    let installed = || node.api_server.iter().chain([&node.kubelet]);
    installed().try_for_each(|version| wanted.ensure_may_follow(version))?;
    if !installed().any(is_behind) {
        return finish(cx, &node, machine, out);
    }
    if let Some(problem) = node::old_cgroups(cx)?.filter(|_| !check::skips(cx, "cgroups")) {
        return Err(problem);
    }
    if !node.joined {
        machine.log("the machine has joined no cluster, so only its programs are replaced");
        crate::install(cx, out);
        return Ok(());
    }

    if cx.round == 0 {
        out.install("kubeadm", KUBEADM, 0o755);
        let was_begun = node.kubeadm.as_ref().is_some_and(|own| !is_behind(own));
        if !(was_begun && manifests::restore_lost(machine, out)?) {
            cluster::ensure_ready_for(&wanted, node.api_server.is_some(), machine)?;
        }
        out.again();
        return Ok(());
    }
    cluster::ensure_ready_for(&wanted, node.api_server.is_some(), machine)?;
    if cx.round > 1 {
        return Err(Problem::new(
            format!(
                "kubeadm has finished, but the node is not at {}",
                wanted.tag()
            ),
            "look for a patch that sets the API server's image, and at the downloads' versions",
        ));
    }
    if offline::applies(cx) {
        offline::confirm_images(cx, machine)?;
    }
    let id = format!("upgrade to {}", wanted.tag());
    out.run(&id, command(cx, &node, &wanted, machine)?);
    crate::install(cx, out);
    out.again();
    Ok(())
}

/// Places what an earlier try has not, then waits for kubelet.
fn finish(cx: &Cx, node: &Node, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    if cx.round > 0 {
        return cluster::ensure_kubelet_is_healthy(machine);
    }
    // An adopted node stays as it came until its version changes.
    if cx.progress.adopted && !cx.manages(kubelet::PROGRAM) {
        return Ok(());
    }
    crate::install(cx, out);
    if node.joined {
        out.again();
    }
    Ok(())
}

fn command(cx: &Cx, node: &Node, wanted: &Version, machine: &dyn Machine) -> Result<Command> {
    let is_first = node.api_server.is_some() && !cluster::has_upgraded(cx, wanted, machine)?;
    let command = match is_first {
        true => Command::new(RUN).args(["apply", &wanted.tag(), "--yes"]),
        false => Command::new(RUN).arg("node"),
    };
    let patches = (cx.settings.patches.as_deref()).or(node.has_patches.then_some(PATCHES));
    let ignored = cx.settings.ignore_preflight_errors.iter();
    Ok(command
        .args(patches.map(|folder| format!("--patches={folder}")))
        .args(ignored.map(|name| format!("--ignore-preflight-errors={name}")))
        .timeout(TIMEOUT_SECONDS))
}

impl Node {
    fn find(machine: &dyn Machine) -> Result<Self> {
        let [kubeadm, kubelet] = machine.query(QUERIES.map(Command::new))?;
        let kubelet = Version::find(&kubelet.stdout).ok_or_else(|| {
            Problem::new(
                format!("kubelet does not tell its version: {}", kubelet.complaint()),
                format!("repair {}, or replace the Machine", kubelet::PROGRAM),
            )
        })?;
        let [files, patches] = machine.list(["/etc/kubernetes", PATCHES])?;
        Ok(Self {
            kubeadm: Version::find(&kubeadm.stdout),
            kubelet,
            api_server: manifests::api_server_version(machine)?,
            joined: files.iter().flatten().any(|name| name == "kubelet.conf"),
            has_patches: patches.is_some(),
        })
    }
}
