//! What Kubernetes, kube-vip and the usual network plugins leave in the kernel.

use std::net::IpAddr;

use keyway_sdk::network::Leftovers;
use keyway_sdk::{Command, Machine, Result};

use crate::Cx;

const KEEPALIVED: &str = "systemctl is-active keepalived";
const LOOK_UP: &str = "getent ahosts --";
pub const QUERIES: [&str; 2] = [KEEPALIVED, LOOK_UP];

pub const LEFTOVERS: Leftovers = Leftovers {
    record: "/var/lib/keyway-kubernetes/network-before",
    // cilium_net is absent as it goes with cilium_host.
    links: &[
        "cali*",
        "cilium_geneve",
        "cilium_host",
        "cilium_vxlan",
        "cilium_wg0",
        "cni0",
        "flannel*",
        "kube-bridge",
        "kube-dummy-if",
        "kube-ipvs0",
        "lxc_health",
        "nodelocaldns",
        "vxlan-v6.calico",
        "vxlan.calico",
        "wg-v6.cali",
        "wireguard.cali",
    ],
    namespaces: &["cni-*"],
    tables: &[
        "calico*",
        "cni_hostport",
        "cni_plugins_*",
        "flannel*",
        "kube-*",
    ],
    chains: &[
        "CILIUM_*",
        "CNI-*",
        "FLANNEL-*",
        "KUBE-*",
        "OLD_CILIUM_*",
        "cali-*",
    ],
};

/// The cluster's endpoint, which kube-vip may have left on this machine. One that keepalived
/// has moved here is the user's.
pub fn virtual_addresses(cx: &Cx, machine: &dyn Machine) -> Result<Vec<IpAddr>> {
    let endpoint = cx.request.cluster.endpoint_host.as_str();
    let is_name = !endpoint.is_empty() && endpoint.parse::<IpAddr>().is_err();
    let look_up = is_name.then(|| Command::new(LOOK_UP).arg(endpoint));
    let [keepalived, found] = machine.query_some([Some(Command::new(KEEPALIVED)), look_up])?;
    if keepalived.is_some_and(|state| state.ok()) {
        return Ok(Vec::new());
    }
    let own = cx.request.host.internal_address.parse().ok();
    let found = found.unwrap_or_default().stdout;
    let addresses = found
        .split_whitespace()
        .chain([endpoint])
        .filter_map(|word| word.parse().ok());
    Ok(addresses.filter(|&address| Some(address) != own).collect())
}
