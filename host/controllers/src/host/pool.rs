//! Which KKHosts a cluster has: those that it lists, and the free-standing ones that it selects.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use keyway_api::{Host, InlineHost, KKCluster, KKHost, KKHostSpec};
use keyway_engine::Fault;
use kube::ResourceExt;

use super::Shortlist;
use crate::meta::{LISTED_AS, annotation};
use crate::runtime::{Key, lock};

/// For a host that a KKCluster lists: that KKCluster's name, and the host's name in its list.
pub(crate) fn listed_as(host: &KKHost) -> Option<(&str, &str)> {
    annotation(host, LISTED_AS)?.split_once('/')
}

/// The name of the machine and its Node. The KKHost's differs if another cluster had that one first.
pub(crate) fn node_name(host: &KKHost) -> String {
    listed_as(host).map_or_else(|| host.name_any(), |(_, name)| name.into())
}

/// A list's entry, with the KKHost's own addresses if those may not change.
pub(crate) fn with_fixed_addresses(entry: &Host, own: &KKHostSpec) -> Host {
    let mut host = entry.clone();
    if own.has_fixed_addresses() {
        host.address.clone_from(&own.host.address);
        host.internal_address.clone_from(&own.host.internal_address);
    }
    host
}

/// An edition of the namespace's free hosts, and its shortlists by kind of machine.
type Shortlists = (u64, HashMap<String, Result<Shortlist, Fault>>);

/// The hosts that one version of a KKCluster lists.
pub(crate) struct Listing {
    cluster: Arc<KKCluster>,
    pub pool: keyway_jobs::Pool,
    positions: HashMap<String, usize>,
    shortlists: Mutex<Shortlists>,
}

impl Listing {
    /// The place in the list of a host that came from it, and is still there.
    pub fn position(&self, host: &KKHost) -> Option<usize> {
        let (_, name) = listed_as(host)
            .filter(|(cluster, _)| Some(*cluster) == self.cluster.metadata.name.as_deref())?;
        self.positions.get(name).copied()
    }

    pub fn entry(&self, host: &KKHost) -> Option<&InlineHost> {
        self.pool.hosts.get(self.position(host)?)
    }

    /// Whether the cluster may use this host.
    pub fn includes(&self, host: &KKHost) -> Result<bool, Fault> {
        match listed_as(host) {
            Some(_) => Ok(self.position(host).is_some()),
            None => keyway_jobs::in_cluster_pool(&self.cluster.spec.nodes, host.labels()),
        }
    }

    /// The host's spec with what the list says, credentials included: those are never copied.
    pub fn complete(&self, host: &KKHost) -> KKHostSpec {
        let mut spec = host.spec.clone();
        if let Some(entry) = self.entry(host) {
            spec.host = with_fixed_addresses(&entry.host, &spec);
        }
        spec
    }

    /// Reads the shortlist of a kind of machine, which is made only if this edition has none yet.
    pub fn with_shortlist<T>(
        &self,
        kind: String,
        edition: u64,
        make: impl FnOnce() -> Result<Shortlist, Fault>,
        read: impl FnOnce(&mut Shortlist) -> T,
    ) -> Result<T, Fault> {
        let (known, lists) = &mut *lock(&self.shortlists);
        if std::mem::replace(known, edition) != edition {
            lists.clear();
        }
        let list = lists.entry(kind).or_insert_with(make);
        list.as_mut().map(read).map_err(|fault| fault.clone())
    }
}

/// Each KKCluster's list, worked out once for all its machines.
#[derive(Default)]
pub(crate) struct Listings(Mutex<HashMap<Key, Arc<Listing>>>);

impl Listings {
    pub fn of(&self, cluster: &Arc<KKCluster>) -> Arc<Listing> {
        let (mut known, key) = (lock(&self.0), Key::of(&**cluster));
        let version = |cluster: &KKCluster| (cluster.uid(), cluster.metadata.generation);
        if let Some(listing) = known
            .get(&key)
            .filter(|listing| version(&listing.cluster) == version(cluster))
        {
            return listing.clone();
        }
        let pool = keyway_jobs::inline_hosts(&cluster.spec);
        let positions = pool
            .hosts
            .iter()
            .map(|entry| entry.name.clone())
            .zip(0..)
            .collect();
        let listing = Arc::new(Listing {
            cluster: cluster.clone(),
            pool,
            positions,
            shortlists: Mutex::default(),
        });
        known.insert(key, listing.clone());
        listing
    }

    pub fn forget(&self, cluster: &Key) {
        lock(&self.0).remove(cluster);
    }
}
