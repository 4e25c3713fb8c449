//! What makes a machine unfit, whatever the distribution of Kubernetes.

use std::net::IpAddr;

use keyway_sdk::model::Firewall;
use keyway_sdk::{Command, Machine, Output, Problem, Result, node};

use crate::files::Files;
use crate::{Cx, firewall, iptables, kernel, nftables};

const SYSTEMD_STATE: &str = "systemctl is-system-running";
const WRITABLE: &str = "test -w /usr/local";
const SYSCTL: &str = "sysctl --version";
const CAN_LOAD: &str = "modprobe --dry-run";
const MAX_CLOCK_OFFSET_SECONDS: u64 = 120;
const MIN_FREE_MIB: u64 = 2048;

pub const QUERIES: [&str; 4] = [SYSTEMD_STATE, WRITABLE, SYSCTL, CAN_LOAD];

pub fn problems(cx: &Cx, machine: &dyn Machine) -> Result<Vec<Problem>> {
    let controllers = node::controller_list(cx);
    let mut paths = kernel::files_to_check(cx);
    paths.push(controllers);
    let files = Files::read(machine, paths)?;
    let modules = kernel::modules(&files);
    let [overlay, bridge] =
        modules.map(|(name, present)| (!present).then(|| Command::new(CAN_LOAD).arg(name)));
    let [systemd, writable, sysctl] =
        [SYSTEMD_STATE, WRITABLE, SYSCTL].map(|query| Some(Command::new(query)));
    let minds_firewalls = cx.request.firewall != Firewall::Ignore;
    let [zones, ufw] = firewall::queries(minds_firewalls);
    let [
        systemd,
        writable,
        sysctl,
        overlay,
        bridge,
        rules,
        ruleset,
        firewalls @ ..,
    ] = machine.query_some([
        systemd,
        writable,
        sysctl,
        overlay,
        bridge,
        minds_firewalls.then(|| iptables::query(cx)),
        minds_firewalls.then(|| Command::new(nftables::QUERY)),
        zones,
        ufw,
    ])?;

    let mut problems: Vec<Problem> = [architecture(cx), clock(cx), address(cx), disk(cx)]
        .into_iter()
        .flatten()
        .collect();
    problems.extend(operating_system(
        &[systemd, writable, sysctl].map(Option::unwrap_or_default),
    ));
    for ((module, _), can_load) in modules.into_iter().zip([overlay, bridge]) {
        if can_load.is_some_and(|answer| !answer.ok()) {
            problems.push(Problem::new(
                format!("the kernel {} lacks {module}, and cannot load it", cx.facts.kernel),
                "install the running kernel's modules (linux-modules or kernel-modules-extra), or reboot into the installed kernel",
            ));
        }
    }
    if kernel::lacks_ipv6(cx, &files) {
        problems.push(Problem::new(
            "the cluster uses IPv6, which this kernel has off",
            "remove ipv6.disable from the kernel's command line and reboot",
        ));
    }
    problems.extend(cgroups(cx, &files.text(controllers)));
    problems.extend(firewall::problems(cx, &firewalls, machine)?);
    problems.extend(iptables::problem(cx, &rules.unwrap_or_default().stdout));
    problems.extend(nftables::problems(cx, &ruleset.unwrap_or_default().stdout));
    Ok(problems)
}

fn architecture(cx: &Cx) -> Option<Problem> {
    let real = cx.facts.arch.as_str();
    if !["amd64", "arm64"].contains(&real) {
        return Some(Problem::new(
            format!("the architecture {real} is not supported"),
            "use a 64-bit system on amd64 or arm64",
        ));
    }
    let stated = cx
        .request
        .host
        .arch
        .as_deref()
        .filter(|&stated| !stated.is_empty() && stated != real)?;
    Some(Problem::new(
        format!("the host is listed as {stated}, but the machine is {real}"),
        format!("set its arch to {real}, or leave arch out"),
    ))
}

fn clock(cx: &Cx) -> Option<Problem> {
    let offset = cx.facts.clock_offset_seconds;
    let side = if offset < 0 { "behind" } else { "ahead of" };
    (offset.unsigned_abs() > MAX_CLOCK_OFFSET_SECONDS).then(|| {
        Problem::new(
            format!(
                "the clock is {} seconds {side} Keyway's, so new certificates may be refused",
                offset.unsigned_abs()
            ),
            "set the clock, for instance with `timedatectl set-ntp true`",
        )
    })
}

fn address(cx: &Cx) -> Option<Problem> {
    let internal = &cx.request.host.internal_address;
    let wanted = internal.parse::<IpAddr>().ok();
    let all = cx.facts.addresses.iter().filter_map(|own| own.parse().ok());
    let usable: Vec<IpAddr> = all.filter(is_reachable).collect();
    let cause = match wanted {
        Some(wanted) if usable.contains(&wanted) => return None,
        Some(wanted) if !is_reachable(&wanted) => {
            format!("other nodes cannot reach the internal address {internal}")
        }
        _ => format!("no interface has the internal address {internal}"),
    };
    let usable: Vec<String> = usable.iter().map(IpAddr::to_string).collect();
    Some(Problem::new(
        cause,
        format!("set internalAddress to one of {}", usable.join(", ")),
    ))
}

/// kubelet refuses any other as a node's address.
fn is_reachable(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unicast_link_local(),
    }
}

fn disk(cx: &Cx) -> Option<Problem> {
    let free = cx.facts.free_disk_bytes >> 20;
    (free < MIN_FREE_MIB).then(|| {
        Problem::new(
            format!("/var/lib has {free} MiB free, and a node needs {MIN_FREE_MIB} MiB"),
            "free some space, or mount a larger disk there",
        )
    })
}

fn operating_system([systemd, writable, sysctl]: &[Output; 3]) -> Vec<Problem> {
    let no_systemd = matches!(systemd.stdout.trim(), "" | "offline" | "unknown");
    let faults = [
        (
            no_systemd,
            "systemd is not running",
            "use a Linux that boots with systemd",
        ),
        (
            !writable.ok(),
            "/usr/local is read-only",
            "mount it writable, or use a Linux that is not immutable",
        ),
        (
            sysctl.not_found(),
            "the machine lacks sysctl",
            "install procps",
        ),
    ];
    let found = faults.into_iter().filter(|(found, ..)| *found);
    found
        .map(|(_, cause, remedy)| Problem::new(cause, remedy))
        .collect()
}

fn cgroups(cx: &Cx, listing: &str) -> Option<Problem> {
    let missing: Vec<&str> = ["cpu", "cpuset", "memory", "pids"]
        .into_iter()
        .filter(|name| !node::has_controller(cx, listing, name))
        .collect();
    (!missing.is_empty()).then(|| {
        Problem::new(
            format!("these cgroup controllers are off: {}", missing.join(", ")),
            "add cgroup_enable=NAME for each to the kernel's command line and reboot",
        )
    })
}
