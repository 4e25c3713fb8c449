//! What would make kubeadm fail, or harm a cluster that the machine is in.

use keyway_sdk::{Command, Machine, Problem, Result, existence, node};

use crate::Cx;

const JOINED: &str = "/etc/kubernetes/kubelet.conf";
const ETCD_DATA: &str = "/var/lib/etcd/member";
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
    let paths = existence::query([JOINED, ETCD_DATA]).args(SOCKETS);
    let [kubelets, paths] = machine.query([Command::new(node::KUBELETS), paths])?;
    let exists = |path: &str| existence::confirms(&paths, path);
    let mut problems = resources(cx)?;
    problems.extend(node::missing_tools(cx, machine)?);
    if let Some(problem) = node::other_kubelet(&kubelets) {
        problems.push(problem);
    } else if exists(JOINED) {
        problems.push(Problem::new(
            format!("the machine has joined a cluster before: {JOINED} exists"),
            "run `kubeadm reset` on it, or use another machine",
        ));
    }
    if cx.request.host.control_plane && exists(ETCD_DATA) && !skips(cx, "etcd") {
        problems.push(Problem::new(
            "/var/lib/etcd holds the data of another etcd",
            "move it away, or use another machine",
        ));
    }

    if let Some(own) = &cx.exports.cri_socket {
        let is_another = |path: &&str| exists(path) && !own.ends_with(path);
        for other in SOCKETS.into_iter().filter(is_another) {
            machine.log(&format!("another runtime listens at {other}, so kubeadm needs nodeRegistration.criSocket: {own}"));
        }
    }
    Ok(problems)
}

pub fn skips(cx: &Cx, check: &str) -> bool {
    cx.settings
        .skip_checks
        .iter()
        .any(|skipped| skipped == check)
}

fn resources(cx: &Cx) -> Result<Vec<Problem>> {
    let (facts, control_plane) = (&cx.facts, cx.request.host.control_plane);
    let memory = facts.memory_bytes >> 20;
    let mut needed = vec![10248, 10250];
    if control_plane {
        needed.extend([6443, 10257, 10259]);
        needed.extend([2379, 2380].iter().filter(|_| !skips(cx, "etcd")));
    }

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
    problems.extend(node::old_cgroups(cx)?.filter(|_| !skips(cx, "cgroups")));
    problems.extend(node::ports_in_use(cx, &needed).filter(|_| !skips(cx, "ports")));
    Ok(problems)
}
