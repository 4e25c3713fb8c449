//! Kernel modules and parameters.

use keyway_sdk::{Changes, Command};

use crate::Cx;
use crate::files::Files;

pub const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-keyway.conf";
const MODULES_FILE: &str = "/etc/modules-load.d/keyway.conf";
const FILESYSTEMS: &str = "/proc/filesystems";
const FORWARD_V4: &str = "/proc/sys/net/ipv4/ip_forward";
const FORWARD_V6: &str = "/proc/sys/net/ipv6/conf/all/forwarding";
const BRIDGE_V4: &str = "/proc/sys/net/bridge/bridge-nf-call-iptables";
const BRIDGE_V6: &str = "/proc/sys/net/bridge/bridge-nf-call-ip6tables";

pub const READS: [&str; 5] = [FILESYSTEMS, FORWARD_V4, FORWARD_V6, BRIDGE_V4, BRIDGE_V6];
pub const RUNS: [&str; 3] = ["modprobe overlay", "modprobe br_netfilter", "sysctl -w"];
pub const WRITES: [&str; 2] = [SYSCTL_FILE, MODULES_FILE];

/// The files that [`modules`] and [`lacks_ipv6`] look at.
pub fn files_to_check(cx: &Cx) -> Vec<&'static str> {
    let mut paths = vec![FILESYSTEMS, BRIDGE_V4];
    paths.extend(cluster_uses_ipv6(cx).then_some(FORWARD_V6));
    paths
}

/// The files that [`apply`] looks at.
pub fn files_to_apply(cx: &Cx) -> Vec<&'static str> {
    [&[FILESYSTEMS], parameters(cx)].concat()
}

/// Each module, and whether its feature is there. A built-in one is in no list of modules.
pub fn modules(files: &Files) -> [(&'static str, bool); 2] {
    let filesystems = files.text(FILESYSTEMS);
    let has_overlay = filesystems.split_whitespace().any(|name| name == "overlay");
    [
        ("overlay", has_overlay),
        ("br_netfilter", files.has(BRIDGE_V4)),
    ]
}

/// Whether the cluster uses IPv6, and the kernel has it off.
pub fn lacks_ipv6(cx: &Cx, files: &Files) -> bool {
    cluster_uses_ipv6(cx) && !files.has(FORWARD_V6)
}

fn cluster_uses_ipv6(cx: &Cx) -> bool {
    let ranges = cx.request.cluster.pod_cidrs.iter();
    ranges
        .chain([&cx.request.host.internal_address])
        .any(|address| address.contains(':'))
}

/// Those to turn on. Forwarding makes the kernel ignore router advertisements, so IPv6's is set
/// only where it is needed.
fn parameters(cx: &Cx) -> &'static [&'static str] {
    if cluster_uses_ipv6(cx) {
        &[FORWARD_V4, BRIDGE_V4, FORWARD_V6, BRIDGE_V6]
    } else {
        &[FORWARD_V4, BRIDGE_V4]
    }
}

pub fn apply(cx: &Cx, files: &Files, out: &mut Changes) {
    let mut names = String::new();
    for (module, present) in modules(files) {
        if !present {
            out.run(
                &format!("load-{module}"),
                Command::new("modprobe").arg(module),
            );
        }
        names.push_str(&format!("{module}\n"));
    }

    let mut settings = String::new();
    for path in parameters(cx) {
        let name = path.trim_start_matches("/proc/sys/").replace('/', ".");
        let set = |value| Command::new("sysctl -w").arg(format!("{name}={value}"));
        match files.text(path).trim() {
            "0" => out.run_with_undo(&name, set(1), set(0)),
            // It comes with the module, and a file in sysctl.d may turn it off at that moment.
            "" => out.run(&name, set(1)),
            _ => {}
        }
        settings.push_str(&format!("{name} = 1\n"));
    }
    out.write(MODULES_FILE, names);
    out.write(SYSCTL_FILE, settings);
}
