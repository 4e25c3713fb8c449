//! The devices, namespaces, addresses and rules that a cluster leaves in the kernel.
//!
//! Reset removes a thing only if it has a name of Kubernetes' or a network plugin's, and was
//! not there before the install.

use std::net::IpAddr;

use keyway_sdk::{Changes, Command, Machine, Output, Result};

use crate::{Cx, iptables};

/// Lists the things with such names that the machine had before, one a line.
pub const BEFORE: &str = "/var/lib/keyway-kubernetes/network-before";
const LINKS: &str = "ip -o link show";
const NAMESPACES: &str = "ip netns list";
const ADDRESSES: &str = "ip -o address show";
const TABLES: &str = "nft list tables";
const KEEPALIVED: &str = "systemctl is-active keepalived";
const LOOK_UP: &str = "getent ahosts --";
pub const QUERIES: [&str; 6] = [LINKS, NAMESPACES, ADDRESSES, TABLES, KEEPALIVED, LOOK_UP];
const DELETE_LINK: &str = "ip link delete dev";
const DELETE_NAMESPACE: &str = "ip netns delete";
const DELETE_ADDRESS: &str = "ip address delete";
const DELETE_TABLE: &str = "nft delete table";
pub const RUNS: [&str; 4] = [DELETE_LINK, DELETE_NAMESPACE, DELETE_ADDRESS, DELETE_TABLE];

/// A `*` at the end matches any text. `cilium_net` is absent as it goes with `cilium_host`.
const LINK_NAMES: [&str; 19] = [
    "cali*", "cilium_geneve", "cilium_host", "cilium_vxlan", "cilium_wg0", "cni0", "flannel*",
    "kube-bridge", "kube-dummy-if", "kube-ipvs0", "lxc_health", "nodelocaldns", "vxlan-v6.calico",
    "vxlan.calico", "wg-v6.cali", "wireguard.cali", "antrea-gw0", "antrea-egress0", "antrea-wg0",
];
const TABLE_NAMES: [&str; 5] = ["calico*", "cni_hostport", "cni_plugins_*", "flannel*", "kube-*"];

/// Something that a cluster may have made.
pub struct Thing {
    /// Its line in [`BEFORE`].
    pub key: String,
    pub remove: Command,
}

pub fn matches(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start)))
}

pub fn record(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    if cx.manages(BEFORE) && (cx.progress.bootstrapped || machine.read([BEFORE])?.iter().any(Option::is_some)) {
        return Ok(());
    }
    let network = Network::query(cx, machine)?;
    let addresses = network.addresses().map(|(address, _)| format!("address {address}"));
    let things = network.things().into_iter().map(|thing| thing.key);
    let keys = things.chain(iptables::keys(&network.rules)).chain(addresses);
    out.write(BEFORE, keys.map(|key| key + "\n").collect::<String>());
    Ok(())
}

pub fn clear(cx: &Cx, machine: &dyn Machine, before: &str, out: &mut Changes) -> Result<()> {
    let is_new = |key: &str| !before.lines().any(|line| line == key);
    let network = Network::query(cx, machine)?;
    for thing in network.virtual_addresses(cx).into_iter().chain(network.things()) {
        if is_new(&thing.key) {
            out.run(&thing.key, thing.remove);
        }
    }
    iptables::clear(&network.rules, &is_new, out);
    Ok(())
}

struct Network {
    links: Output,
    namespaces: Output,
    addresses: Output,
    tables: Output,
    keepalived: Output,
    endpoint: Output,
    rules: iptables::Saved,
}

impl Network {
    fn query(cx: &Cx, machine: &dyn Machine) -> Result<Self> {
        let endpoint = &cx.request.cluster.endpoint_host;
        let is_name = !endpoint.is_empty() && endpoint.parse::<IpAddr>().is_err();
        let look_up = (is_name && cx.progress.bootstrapped).then(|| Command::new(LOOK_UP).arg(endpoint));
        let query = |words| Some(Command::new(words));
        let [a, b, c, d, e, f] = iptables::SAVE.map(query);
        let answers = machine.query_some([
            query(LINKS), query(NAMESPACES), query(ADDRESSES), query(TABLES), query(KEEPALIVED), look_up, a, b, c, d, e, f,
        ])?;
        let [links, namespaces, addresses, tables, keepalived, endpoint, rules @ ..] = answers.map(Option::unwrap_or_default);
        Ok(Self { links, namespaces, addresses, tables, keepalived, endpoint, rules })
    }

    /// Devices come before namespaces, whose end takes devices with it at some later moment.
    fn things(&self) -> Vec<Thing> {
        let thing = |kind, remove, words: &[&str]| Thing {
            key: format!("{kind} {}", words.join(" ")),
            remove: Command::new(remove).args(words.iter().copied()),
        };
        let links = column(&self.links, 1).filter_map(|name| name.trim_end_matches(':').split('@').next());
        let links = links.filter(|name| matches(&LINK_NAMES, name));
        let namespaces = column(&self.namespaces, 0).filter(|name| name.starts_with("cni-"));
        let tables = column(&self.tables, 1).zip(column(&self.tables, 2)).filter(|(_, name)| matches(&TABLE_NAMES, name));
        (links.map(|name| thing("link", DELETE_LINK, &[name])))
            .chain(namespaces.map(|name| thing("namespace", DELETE_NAMESPACE, &[name])))
            .chain(tables.map(|(family, name)| thing("table", DELETE_TABLE, &[family, name])))
            .collect()
    }

    /// Each address, with the command that removes it.
    fn addresses(&self) -> impl Iterator<Item = (IpAddr, Command)> {
        self.addresses.stdout.lines().filter_map(|line| {
            let mut columns = line.split_whitespace();
            let (device, range) = (columns.nth(1)?, columns.nth(1)?);
            Some((range.split('/').next()?.parse().ok()?, Command::new(DELETE_ADDRESS).args([range, "dev", device])))
        })
    }

    /// The cluster's endpoint, where kube-vip has left it on this machine.
    fn virtual_addresses(&self, cx: &Cx) -> Vec<Thing> {
        if self.keepalived.ok() {
            return Vec::new();
        }
        let endpoints = column(&self.endpoint, 0).chain([cx.request.cluster.endpoint_host.as_str()]);
        let endpoints: Vec<IpAddr> = endpoints.filter_map(|address| address.parse().ok()).collect();
        let own = cx.request.host.internal_address.parse().ok();
        let found = self.addresses().filter(|(address, _)| endpoints.contains(address) && Some(*address) != own);
        found.map(|(address, remove)| Thing { key: format!("address {address}"), remove }).collect()
    }
}

fn column(listing: &Output, index: usize) -> impl Iterator<Item = &str> {
    listing.stdout.lines().filter_map(move |line| line.split_whitespace().nth(index))
}
