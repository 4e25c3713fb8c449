//! What would make kubeadm fail, or harm a cluster that the machine is in.

use keyway_sdk::{Command, Machine, Problem, Result};

use crate::Cx;

const KUBELETS: &str =
    "systemctl is-active kubelet k3s k3s-agent rke2-server rke2-agent k0scontroller k0sworker";
const EXISTS: &str = "test -e";
/// The programs that a repository plugin would install.
const TOOLS: [(&str, &str); 2] = [("iptables", "iptables --version"), ("ip", "ip -V")];
pub const QUERIES: [&str; 4] = [KUBELETS, EXISTS, TOOLS[0].1, TOOLS[1].1];
/// kubeadm's own limits.
const MIN_CPUS: u32 = 2;
const MIN_MEMORY_MIB: u64 = 1700;
/// Where kubeadm looks for a runtime. It gives up if it finds two.
const SOCKETS: [&str; 3] = [
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
];

pub fn problems(cx: &Cx, machine: &dyn Machine) -> Result<Vec<Problem>> {
    let exists = |path| Command::new(EXISTS).arg(path);
    let [containerd, crio, docker] = SOCKETS.map(exists);
    let [kubelets, joined, etcd, sockets @ ..] = machine.query([
        Command::new(KUBELETS),
        exists("/etc/kubernetes/kubelet.conf"),
        exists("/var/lib/etcd/member"),
        containerd,
        crio,
        docker,
    ])?;
    let mut problems = resources(cx)?;
    if cx.lacks_repository {
        problems.extend(missing_tools(cx, machine)?);
    }

    let mut states = KUBELETS.split(' ').skip(2).zip(kubelets.stdout.lines());
    if let Some((service, _)) = states.find(|(_, state)| ["active", "activating"].contains(state)) {
        problems.push(Problem::new(
            format!("the machine runs a kubelet that Keyway did not install ({service}.service)"),
            "take it out of its cluster and disable that service, or use another machine",
        ));
    } else if joined.ok() {
        problems.push(Problem::new(
            "the machine has joined a cluster before: /etc/kubernetes/kubelet.conf exists",
            "run `kubeadm reset` on it, or use another machine",
        ));
    }
    if cx.request.host.control_plane && etcd.ok() && !skips(cx, "etcd") {
        problems.push(Problem::new(
            "/var/lib/etcd holds the data of another etcd",
            "move it away, or use another machine",
        ));
    }

    if let Some(own) = &cx.exports.cri_socket {
        for (other, _) in SOCKETS
            .iter()
            .zip(sockets)
            .filter(|(path, found)| found.ok() && !own.ends_with(**path))
        {
            machine.log(&format!("another runtime listens at {other}, so kubeadm needs nodeRegistration.criSocket: {own}"));
        }
    }
    Ok(problems)
}

fn missing_tools(cx: &Cx, machine: &dyn Machine) -> Result<Option<Problem>> {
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

pub fn skips(cx: &Cx, check: &str) -> bool {
    cx.settings
        .skip_checks
        .iter()
        .any(|skipped| skipped == check)
}

fn resources(cx: &Cx) -> Result<Vec<Problem>> {
    let (facts, control_plane, version) =
        (&cx.facts, cx.request.host.control_plane, cx.kubernetes()?);
    let memory = facts.memory_bytes >> 20;
    let mut needed = vec![10248, 10250];
    if control_plane {
        needed.extend([6443, 10257, 10259]);
        needed.extend([2379, 2380].iter().filter(|_| !skips(cx, "etcd")));
    }
    let taken: Vec<String> = needed
        .iter()
        .filter(|port| facts.listening_ports.contains(port))
        .map(u16::to_string)
        .collect();

    let mut problems = Vec::new();
    let mut report = |check, found: bool, cause: String, remedy| {
        if found && !skips(cx, check) {
            problems.push(Problem::new(cause, remedy));
        }
    };
    report(
        "cpu",
        control_plane && facts.cpus < MIN_CPUS,
        format!(
            "a control plane needs {MIN_CPUS} cores, and the machine has {}",
            facts.cpus
        ),
        "give it more, or use it as a worker only",
    );
    report(
        "memory",
        control_plane && memory < MIN_MEMORY_MIB,
        format!(
            "a control plane needs {MIN_MEMORY_MIB} MiB of memory, and the machine has {memory} MiB"
        ),
        "give it more, or use it as a worker only",
    );
    report(
        "cgroups",
        facts.cgroup_version == 1 && version.at_least(1, 35),
        format!(
            "the machine has cgroup v1, which Kubernetes {} refuses",
            version.tag()
        ),
        "add systemd.unified_cgroup_hierarchy=1 to the kernel's command line and reboot",
    );
    report(
        "ports",
        !taken.is_empty(),
        format!("ports that the node needs are in use: {}", taken.join(", ")),
        "stop what listens there; `ss -ltnp` names it",
    );
    Ok(problems)
}
