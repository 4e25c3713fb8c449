//! What would make k3s fail, or bring an earlier cluster back.

use keyway_sdk::{Command, Machine, Problem, Result, node};

use crate::{Cx, DATA};

pub const CLOUD_SETUP: &str = "systemctl is-enabled nm-cloud-setup.service";

pub fn problems(cx: &Cx, machine: &dyn Machine) -> Result<Vec<Problem>> {
    let checks = |name: &str| !cx.settings.skip_checks.iter().any(|skip| skip == name);
    let [kubelets, cloud_setup] = machine.query([node::KUBELETS, CLOUD_SETUP].map(Command::new))?;
    let mut problems = Vec::new();
    problems.extend(match node::other_kubelet(&kubelets) {
        None => old_data(machine)?,
        running => running,
    });
    problems.extend(node::missing_tools(cx, machine)?);
    if cloud_setup.text() == Some("enabled") {
        problems.push(Problem::new(
            "nm-cloud-setup.service is enabled, and its routing rules cut pods off",
            "run `systemctl disable nm-cloud-setup.service nm-cloud-setup.timer`, and reboot",
        ));
    }
    if checks("cgroups") {
        problems.extend(node::old_cgroups(cx)?);
        problems.extend(no_memory_controller(cx, machine)?);
    }
    if checks("ports") {
        let mut needed = vec![6444, 10248, 10250];
        if cx.request.host.control_plane {
            needed.extend([2379, 2380, 6443, 10257, 10259]);
        }
        problems.extend(node::ports_in_use(cx, &needed));
    }
    Ok(problems)
}

/// k3s prefers what it finds there to its configuration, and a reset would not remove it.
fn old_data(machine: &dyn Machine) -> Result<Option<Problem>> {
    let (server, agent) = (format!("{DATA}/server"), format!("{DATA}/agent"));
    let folders = [&*server, &*agent, "/etc/rancher/node"];
    let listings = folders.into_iter().zip(machine.list(folders)?);
    let used: Vec<&str> = listings
        .filter(|(_, names)| names.iter().flatten().any(|name| name != "lost+found"))
        .map(|(folder, _)| folder)
        .collect();
    Ok((!used.is_empty()).then(|| {
        Problem::new(
            format!("an earlier k3s has left files in {}", used.join(" and ")),
            "run its uninstall script or move them away, or use another machine",
        )
    }))
}

/// Raspberry Pi OS boots without it.
fn no_memory_controller(cx: &Cx, machine: &dyn Machine) -> Result<Option<Problem>> {
    let [list] = machine.read([node::controller_list(cx)])?;
    let is_missing = list.is_some_and(|list| !node::has_controller(cx, &list, "memory"));
    Ok(is_missing.then(|| {
        Problem::new(
            "the kernel's memory cgroup is off, and k3s does not start without it",
            "add cgroup_memory=1 cgroup_enable=memory to the kernel's command line and reboot",
        )
    }))
}
