//! What every distribution plugin needs, whatever starts its kubelet.

use crate::runtime::RegistryAddress;
use crate::{Command, Context, Machine, Output, Package, Port, Problem, Result};

/// Asks for the services of all known distributions. [`other_kubelet`] reads the answer.
pub const KUBELETS: &str =
    "systemctl is-active kubelet k3s k3s-agent rke2-server rke2-agent k0scontroller k0sworker";
/// The programs of [`packages`], each with a probe.
const TOOLS: [(&str, &str); 2] = [("iptables", "iptables --version"), ("ip", "ip -V")];
/// The queries that this module needs among the capabilities.
pub const QUERIES: [&str; 3] = [KUBELETS, TOOLS[0].1, TOOLS[1].1];

/// Where the kernel lists its controllers, for cgroup v1 and v2.
pub const CONTROLLER_LISTS: [&str; 2] = ["/proc/cgroups", "/sys/fs/cgroup/cgroup.controllers"];

/// What kubelet and the usual network plugins make. A folder that holds something of the user's
/// is left alone, so its parts that would harm the next cluster are named too.
pub const STATE: [&str; 21] = [
    "/etc/cni",
    "/etc/cni/net.d",
    "/etc/cni/net.d/05-cilium.conflist",
    "/etc/cni/net.d/10-calico.conflist",
    "/etc/cni/net.d/10-flannel.conflist",
    "/etc/cni/net.d/calico-kubeconfig",
    "/opt/cni",
    "/run/calico",
    "/run/cilium",
    "/run/flannel",
    "/run/kubernetes",
    "/run/nodeagent",
    "/usr/libexec/kubernetes",
    "/var/lib/calico",
    "/var/lib/cni",
    "/var/lib/cni/flannel",
    "/var/lib/cni/networks/cbr0",
    "/var/lib/kubelet",
    "/var/log/calico",
    "/var/log/containers",
    "/var/log/pods",
];

/// The packages that a node's network needs, and that its reset does.
pub fn packages() -> Vec<Package> {
    vec![
        Package::named("iptables"),
        Package::named("iproute2").with("rpm", "iproute"),
    ]
}

/// The ports of kubelet, and of a control plane, that other nodes must reach.
pub fn ports<S>(cx: &Context<S>) -> Vec<Port> {
    let numbers: &[u16] = if cx.request.host.control_plane {
        &[6443, 2379, 2380, 10250]
    } else {
        &[10250]
    };
    numbers.iter().copied().map(Port::tcp).collect()
}

/// The programs of [`packages`] that the machine lacks, and that no plugin will install.
pub fn missing_tools<S>(cx: &Context<S>, machine: &dyn Machine) -> Result<Option<Problem>> {
    if !cx.lacks_repository {
        return Ok(None);
    }
    let answers = machine.query(TOOLS.map(|(_, probe)| Command::new(probe)))?;
    let missing = TOOLS
        .iter()
        .zip(answers)
        .filter(|(_, answer)| answer.not_found());
    let names: Vec<&str> = missing.map(|((name, _), _)| *name).collect();
    Ok((!names.is_empty()).then(|| {
        Problem::new(
            format!(
                "the machine lacks {}, and no plugin installs packages on {:?}",
                names.join(" and "),
                cx.os("ID")
            ),
            "install what is lacking, or name a plugin in repository.type",
        )
    }))
}

/// A kubelet that runs already, by the answer to [`KUBELETS`].
pub fn other_kubelet(answer: &Output) -> Option<Problem> {
    let mut states = KUBELETS.split(' ').skip(2).zip(answer.stdout.lines());
    let (service, _) = states.find(|(_, state)| ["active", "activating"].contains(state))?;
    Some(Problem::new(
        format!("the machine runs a kubelet that Keyway did not install ({service}.service)"),
        "take it out of its cluster and disable that service, or use another machine",
    ))
}

/// Those of these TCP ports that something listens on.
pub fn ports_in_use<S>(cx: &Context<S>, needed: &[u16]) -> Option<Problem> {
    let taken: Vec<String> = needed
        .iter()
        .filter(|port| cx.facts.listening_ports.contains(port))
        .map(u16::to_string)
        .collect();
    (!taken.is_empty()).then(|| {
        Problem::new(
            format!("ports that the node needs are in use: {}", taken.join(", ")),
            "stop what listens there; `ss -ltnp` names it",
        )
    })
}

/// The one of [`CONTROLLER_LISTS`] that counts on this machine.
pub fn controller_list<S>(cx: &Context<S>) -> &'static str {
    let [v1, v2] = CONTROLLER_LISTS;
    if cx.facts.cgroup_version == 2 { v2 } else { v1 }
}

/// Whether a cgroup controller is on, by the content of [`controller_list`].
pub fn has_controller<S>(cx: &Context<S>, list: &str, name: &str) -> bool {
    let is_on = |line: &str| line.split_whitespace().next() == Some(name) && line.ends_with('1');
    match cx.facts.cgroup_version {
        2 => list.split_whitespace().any(|word| word == name),
        _ => list.lines().any(is_on),
    }
}

/// cgroup v1, under a kubelet that refuses it.
pub fn old_cgroups<S>(cx: &Context<S>) -> Result<Option<Problem>> {
    let version = cx.kubernetes()?;
    let is_refused = cx.facts.cgroup_version == 1 && version.at_least(1, 35);
    Ok(is_refused.then(|| {
        Problem::new(
            format!(
                "the machine has cgroup v1, which Kubernetes {} refuses",
                version.tag()
            ),
            "add systemd.unified_cgroup_hierarchy=1 to the kernel's command line and reboot",
        )
    }))
}

/// Where the cluster's own images are, if the request names a private registry.
pub fn private_repository<S>(cx: &Context<S>) -> Result<Option<String>> {
    let registry = &cx.request.registry;
    let namespace = registry.namespace_override.as_deref().unwrap_or_default();
    Ok(RegistryAddress::private(registry)?.map(|private| {
        let parts = [private.host, private.path, namespace.trim_matches('/')];
        let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        parts.join("/")
    }))
}
