//! First-seen keys for one run, less those that `--accept-new-key` gives up.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use keyway_api::KKHostSpec;
use keyway_engine::Fault;
use keyway_jobs::{Hop, hops};

use crate::inventory::Inventory;
use crate::state::SeenKeys;

/// The keys that this run believes.
pub struct Keys {
    store: SeenKeys,
    /// Each is replaced once: a second new key in one run is refused like any other.
    given_up: Mutex<BTreeSet<String>>,
}

impl Keys {
    /// `accepted` holds names of hosts and addresses of bastions.
    pub fn new(store: SeenKeys, inventory: &Inventory, accepted: &[String]) -> Result<Self, Fault> {
        let given_up = accepted
            .iter()
            .map(|name| hop_named(inventory, name).map(|hop| hop.key_name));
        Ok(Self {
            store,
            given_up: Mutex::new(given_up.collect::<Result<_, _>>()?),
        })
    }

    /// The keys of a host and its bastion: from the state folder, else from the KKHost.
    pub fn seen(
        &self,
        spec: &KKHostSpec,
        inventory: &Inventory,
    ) -> Result<BTreeMap<String, String>, Fault> {
        let mut keys = BTreeMap::new();
        for Hop { key_name, .. } in hops_of(spec, inventory) {
            if !self.given_up().contains(&key_name)
                && let Some(key) = self
                    .store
                    .get(&key_name)?
                    .or_else(|| spec.seen_keys.get(&key_name).cloned())
            {
                keys.insert(key_name, key);
            }
        }
        Ok(keys)
    }

    /// Keeps a key that is met for the first time.
    pub fn record(&self, name: &str, key: &str) -> io::Result<()> {
        let mut given_up = self.given_up();
        if given_up.remove(name) {
            self.store.replace(name, key)
        } else {
            self.store.add(name, key)
        }
    }

    fn given_up(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.given_up.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn hops_of(spec: &KKHostSpec, inventory: &Inventory) -> Vec<Hop> {
    hops(&spec.host, &inventory.manifests.kk_cluster.spec.nodes.auth)
}

fn hop_named(inventory: &Inventory, name: &str) -> Result<Hop, Fault> {
    let of_host = inventory
        .host(name)
        .map(|spec| hops_of(spec, inventory).swap_remove(0));
    let hop = of_host.or_else(|unknown| {
        let mut all = inventory
            .hosts
            .values()
            .flatten()
            .flat_map(|spec| hops_of(spec, inventory));
        all.find(|hop| hop.key_name == name || hop.address.eq_ignore_ascii_case(name))
            .ok_or(unknown)
    })?;
    if hop.is_pinned {
        let cause =
            format!("the key of {name} is pinned, which `--accept-new-key` does not overrule");
        return Err(Fault::new(
            "HostKeyPinned",
            cause,
            "put the new key in its `hostKey`",
        ));
    }
    Ok(hop)
}
