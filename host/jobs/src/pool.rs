//! Which hosts a cluster has, and which of them suit a machine.

use std::collections::BTreeMap;
use std::collections::hash_map::{Entry, HashMap};
use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use keyway_api::names::{CONTROL_PLANE_ROLE, WORKER_ROLE};
use keyway_api::{Auth, Host, InlineHost, KKClusterSpec, KKMachineSpec, Nodes};
use keyway_engine::Fault;
use kube::core::{Selector, SelectorExt};

use crate::target::{bare, hops};

/// Listed hosts, with those set apart that are listed twice.
#[derive(Debug, Default)]
pub struct Pool {
    /// In the order given, each with its name in lower case.
    pub hosts: Vec<InlineHost>,
    /// By name: the entries that share a name or an address with another.
    pub duplicates: BTreeMap<String, Fault>,
}

/// The hosts listed in a KKCluster.
pub fn inline_hosts(cluster: &KKClusterSpec) -> Pool {
    Pool::new(cluster.nodes.instances.clone(), &cluster.nodes.auth)
}

impl Pool {
    /// Names the nameless and finds the duplicates. `shared` is the KKCluster's `nodes.auth`.
    pub fn new(mut hosts: Vec<InlineHost>, shared: &Auth) -> Self {
        for entry in &mut hosts {
            entry.name = match entry.name.as_str() {
                "" => name_from_address(&entry.host),
                name => name.to_ascii_lowercase(),
            };
        }
        let mut first_with = HashMap::new();
        let mut duplicates = BTreeMap::new();
        for entry in &hosts {
            for identity in identities(entry, shared) {
                match first_with.entry(identity) {
                    Entry::Vacant(vacant) => drop(vacant.insert(entry)),
                    Entry::Occupied(taken) => {
                        for name in [&taken.get().name, &entry.name] {
                            let fault = || duplicate(taken.get(), entry, taken.key());
                            duplicates.entry(name.clone()).or_insert_with(fault);
                        }
                    }
                }
            }
        }
        hosts.retain(|entry| !duplicates.contains_key(&entry.name));
        Self { hosts, duplicates }
    }
}

/// What no two hosts may share, in words.
fn identities(entry: &InlineHost, shared: &Auth) -> Vec<String> {
    let way = hops(&entry.host, shared);
    let mut identities = vec![
        format!("the name {}", entry.name),
        format!("the address {}", way.join(" behind ")),
    ];
    identities.extend(stated_ip(&entry.host).map(|ip| format!("the internal address {ip}")));
    identities
}

fn duplicate(first: &InlineHost, second: &InlineHost, shared: &str) -> Fault {
    let [first, second] =
        [first, second].map(|entry| format!("{} ({})", entry.name, entry.host.address));
    Fault::new(
        "DuplicateHost",
        format!("the hosts {first} and {second} both have {shared}"),
        "list each machine once, with a name and addresses of its own",
    )
}

/// A host's internal address, where that takes no look-up.
pub(crate) fn stated_ip(host: &Host) -> Option<IpAddr> {
    host.internal_address
        .parse()
        .or_else(|_| bare(&host.address).parse())
        .ok()
}

fn name_from_address(host: &Host) -> String {
    let address = bare(&host.address).to_ascii_lowercase();
    let words = address
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let port = Some(host.auth.login.port)
        .filter(|port| *port != 0)
        .map(|port| port.to_string());
    let mut name = ["kk"]
        .into_iter()
        .chain(words)
        .chain(port.as_deref())
        .collect::<Vec<_>>()
        .join("-");
    name.truncate(63);
    name.trim_end_matches('-').to_owned()
}

/// The provider ID of a host's Node.
pub fn provider_id(cluster: &str, host: &str) -> String {
    format!("kk:///{cluster}/{host}")
}

/// Whether a cluster may take the free-standing KKHost that has these labels.
pub fn in_cluster_pool(nodes: &Nodes, labels: &BTreeMap<String, String>) -> Result<bool, Fault> {
    match &nodes.selector {
        Some(selector) => selects(selector, labels, "nodes.selector"),
        None => Ok(nodes.instances.is_empty()),
    }
}

/// `None` if the host does not suit the machine, else the place of its role in the machine's list.
pub fn preference(
    machine: &KKMachineSpec,
    control_plane: bool,
    host: &Host,
    labels: &BTreeMap<String, String>,
) -> Result<Option<usize>, Fault> {
    if let Some(selector) = &machine.host_selector
        && !selects(selector, labels, "hostSelector")?
    {
        return Ok(None);
    }
    if machine.roles.is_empty() {
        let role = if control_plane {
            CONTROL_PLANE_ROLE
        } else {
            WORKER_ROLE
        };
        return Ok(host.has_role(role).then_some(0));
    }
    Ok(machine.roles.iter().position(|role| host.has_role(role)))
}

fn selects(
    selector: &LabelSelector,
    labels: &BTreeMap<String, String>,
    field: &str,
) -> Result<bool, Fault> {
    let selector = Selector::try_from(selector.clone()).map_err(|error| {
        let remedy = "use the operator In or NotIn with values, or Exists or DoesNotExist without";
        Fault::new(
            "InvalidSelector",
            format!("`{field}` is invalid: {error}"),
            remedy,
        )
    })?;
    Ok(selector.matches(labels))
}
