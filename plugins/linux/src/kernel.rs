//! Kernel modules and parameters.

use keyway_sdk::{Changes, Command};

use crate::Cx;

pub const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-keyway.conf";
const MODULES_FILE: &str = "/etc/modules-load.d/keyway.conf";

/// In the order that [`Kernel`] takes them.
pub const READS: [&str; 5] = [
    "/proc/filesystems",
    "/proc/sys/net/ipv4/ip_forward",
    "/proc/sys/net/ipv6/conf/all/forwarding",
    "/proc/sys/net/bridge/bridge-nf-call-iptables",
    "/proc/sys/net/bridge/bridge-nf-call-ip6tables",
];
pub const RUNS: [&str; 3] = ["modprobe overlay", "modprobe br_netfilter", "sysctl -w"];
pub const WRITES: [&str; 2] = [SYSCTL_FILE, MODULES_FILE];

/// The content of [`READS`].
pub struct Kernel {
    filesystems: Option<String>,
    forward4: Option<String>,
    forward6: Option<String>,
    bridge4: Option<String>,
    bridge6: Option<String>,
}

impl From<[Option<String>; 5]> for Kernel {
    fn from([filesystems, forward4, forward6, bridge4, bridge6]: [Option<String>; 5]) -> Self {
        Self {
            filesystems,
            forward4,
            forward6,
            bridge4,
            bridge6,
        }
    }
}

impl Kernel {
    /// Each module, and whether its feature is there. A built-in one is in no list of modules.
    pub fn modules(&self) -> [(&'static str, bool); 2] {
        let mut filesystems = self
            .filesystems
            .as_deref()
            .unwrap_or_default()
            .split_whitespace();
        [
            ("overlay", filesystems.any(|name| name == "overlay")),
            ("br_netfilter", self.bridge4.is_some()),
        ]
    }

    pub fn has_ipv6(&self) -> bool {
        self.forward6.is_some()
    }
}

pub fn cluster_uses_ipv6(cx: &Cx) -> bool {
    let ranges = cx.request.cluster.pod_cidrs.iter();
    ranges
        .chain([&cx.request.host.internal_address])
        .any(|address| address.contains(':'))
}

pub fn apply(cx: &Cx, kernel: &Kernel, out: &mut Changes) {
    let mut modules = String::new();
    for (module, present) in kernel.modules() {
        if !present {
            out.run(
                &format!("load-{module}"),
                Command::new("modprobe").arg(module),
            );
        }
        modules.push_str(&format!("{module}\n"));
    }

    let mut parameters = vec![
        ("net.ipv4.ip_forward", &kernel.forward4),
        ("net.bridge.bridge-nf-call-iptables", &kernel.bridge4),
    ];
    // Forwarding makes the kernel ignore router advertisements, so it is set only where needed.
    if cluster_uses_ipv6(cx) {
        parameters.push(("net.ipv6.conf.all.forwarding", &kernel.forward6));
        parameters.push(("net.bridge.bridge-nf-call-ip6tables", &kernel.bridge6));
    }
    let mut file = String::new();
    for (name, present) in parameters {
        let set = |value| Command::new("sysctl -w").arg(format!("{name}={value}"));
        match present.as_deref().map(str::trim) {
            Some("0") => out.run_with_undo(name, set(1), set(0)),
            // It comes with the module, and a file in sysctl.d may turn it off at that moment.
            None => out.run(name, set(1)),
            Some(_) => {}
        }
        file.push_str(&format!("{name} = 1\n"));
    }
    out.write(MODULES_FILE, modules);
    out.write(SYSCTL_FILE, file);
}
