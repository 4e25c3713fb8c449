//! What Kubernetes, kube-vip and the usual network plugins leave in the kernel.

use std::collections::BTreeSet;

use super::addresses::{self, Address};
use super::{Leftovers, Listings, Names, Record, Thing, ipvs, matches, remove, routes};
use crate::{Changes, Command, Context, Machine, Output, Result};

const SETS: &str = "ipset list -name";
const DESTROY_SET: &str = "ipset destroy";
/// Routes are removed one by one, and Keyway takes 2000 changes in a round.
const ROUTES_IN_A_ROUND: usize = 1500;

/// cilium_net is absent as it goes with cilium_host.
const LINKS: Names = &[
    "cali*",
    "cilium_geneve",
    "cilium_host",
    "cilium_vxlan",
    "cilium_wg0",
    "cni0",
    "flannel*",
    "kube-bridge",
    "kube-dummy-if",
    ipvs::DEVICE,
    "lxc_health",
    "nodelocaldns",
    "vxlan-v6.calico",
    "vxlan.calico",
    "wg-v6.cali",
    "wireguard.cali",
];
const TABLES: Names = &[
    "calico*",
    "cni_hostport",
    "cni_plugins_*",
    "flannel*",
    "kube-*",
];
const CHAINS: Names = &[
    "CILIUM_*",
    "CNI-*",
    "FLANNEL-*",
    "KUBE-*",
    "OLD_CILIUM_*",
    "cali-*",
];
const SET_NAMES: Names = &[
    "KUBE-*",
    "cali4*",
    "cali6*",
    "cilium_*",
    "inet6:KUBE-*",
    "inet6:kube-router-*",
    "kube-router-*",
];

/// [`Leftovers`] for a distribution. They include the routes to the cluster's ranges, its IPVS
/// services and IP sets, and its virtual address.
pub struct NodeLeftovers {
    /// A file of the plugin's own, for what the machine had before.
    pub record: &'static str,
}

impl NodeLeftovers {
    /// The queries that this needs among the capabilities.
    pub fn queries() -> Vec<&'static str> {
        let own = [
            &addresses::QUERIES[..],
            &routes::QUERIES,
            &ipvs::QUERIES,
            &[SETS],
        ];
        [super::queries(), own.concat()].concat()
    }

    /// The programs that this needs among the capabilities.
    pub fn programs() -> Vec<&'static str> {
        let own = vec![addresses::FLUSH, routes::DELETE, ipvs::RESTORE, DESTROY_SET];
        [super::programs(), own].concat()
    }

    /// Records what the machine has already. Call it in `apply`, before any other change.
    pub fn record<S>(
        &self,
        cx: &Context<S>,
        machine: &dyn Machine,
        out: &mut Changes,
    ) -> Result<()> {
        if self.by_name().is_recorded(cx, machine)? {
            return Ok(());
        }
        let found = Survey::take(cx, machine)?;
        let keys = (found.routes.into_iter().chain(found.sets))
            .map(|thing| thing.key)
            .chain(found.addresses.iter().map(Address::key))
            .chain(found.services.iter().map(ipvs::Service::key));
        self.by_name()
            .write_record(&found.listings, keys.collect(), out);
        Ok(())
    }

    /// Removes what has come since. `before` is the record's content. An adopted node has none,
    /// and keeps the endpoint's address, which may be its own. Call it in `reset`, in each round
    /// after the pods have been stopped.
    pub fn clear<S>(
        &self,
        cx: &Context<S>,
        machine: &dyn Machine,
        before: Option<&str>,
        out: &mut Changes,
    ) -> Result<()> {
        let record = Record::new(before.unwrap_or_default());
        let found = Survey::take(cx, machine)?;
        // Before the devices, which would take some of them along.
        let routes = record.new_of(found.routes);
        if routes.len() > ROUTES_IN_A_ROUND {
            remove(routes.into_iter().take(ROUTES_IN_A_ROUND), out);
            out.again();
            return Ok(());
        }
        remove(routes, out);

        let endpoint = before.map(|_| cx.request.cluster.endpoint_host.as_str());
        let shared = addresses::shared(machine, endpoint)?;
        let mut services = found.services;
        services.retain(|service| record.lacks(&service.key()));
        ipvs::keep_the_clusters(&mut services, cx, &found.addresses, &shared);
        ipvs::clear(&services, machine, out)?;
        addresses::clear(cx, &found.addresses, &shared, &record, out);

        let staying = self.by_name().clear_since(&found.listings, &record, out);
        // The kernel keeps a set that a rule names.
        let words = staying.iter().flat_map(|rule| rule.split(' '));
        let named = words.filter(|word| matches(SET_NAMES, word));
        let named: BTreeSet<String> = named.map(set_key).collect();
        let mut sets = record.new_of(found.sets);
        sets.retain(|set| !named.contains(&set.key));
        remove(sets, out);
        Ok(())
    }

    /// Removes a virtual address, given as such or by a DNS name, unless it is the machine's own.
    /// This is for one that the endpoint may not name.
    pub fn clear_address<S>(
        &self,
        cx: &Context<S>,
        machine: &dyn Machine,
        before: Option<&str>,
        name: &str,
        out: &mut Changes,
    ) -> Result<()> {
        let [listing] = machine.query([Command::new(addresses::LIST)])?;
        let shared = addresses::shared(machine, Some(name))?;
        let record = Record::new(before.unwrap_or_default());
        addresses::clear(cx, &addresses::parse(&listing), &shared, &record, out);
        Ok(())
    }

    fn by_name(&self) -> Leftovers {
        Leftovers {
            record: self.record,
            links: LINKS,
            namespaces: &["cni-*"],
            tables: TABLES,
            chains: CHAINS,
        }
    }
}

struct Survey {
    listings: Listings,
    addresses: Vec<Address>,
    services: Vec<ipvs::Service>,
    sets: Vec<Thing>,
    routes: Vec<Thing>,
}

impl Survey {
    fn take<S>(cx: &Context<S>, machine: &dyn Machine) -> Result<Self> {
        let cluster = &cx.request.cluster;
        let ranges = cluster.pod_cidrs.iter().chain(&cluster.service_cidrs);
        let fixed = [addresses::LIST, ipvs::LIST, SETS].map(Command::new);
        let batch: Vec<Command> = (fixed.into_iter())
            .chain(ranges.map(|range| routes::within(range)))
            .collect();
        let (listings, mut answers) = Listings::take(machine, batch)?;
        let mut next = || answers.next().unwrap_or_default();
        Ok(Self {
            listings,
            addresses: addresses::parse(&next()),
            services: ipvs::parse(&next()),
            sets: sets(&next()),
            routes: answers
                .flat_map(|listing| routes::parse(&listing))
                .collect(),
        })
    }
}

fn sets(listing: &Output) -> Vec<Thing> {
    let names = listing
        .stdout
        .lines()
        .filter(|name| matches(SET_NAMES, name));
    let thing = |name| Thing {
        key: set_key(name),
        remove: Command::new(DESTROY_SET).arg(name),
    };
    names.map(thing).collect()
}

fn set_key(name: &str) -> String {
    format!("set {name}")
}
