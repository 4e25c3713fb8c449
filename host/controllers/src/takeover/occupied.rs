//! The hosts that CAPKK's nodes run on, for as long as no claim says so.

use std::collections::HashSet;

use keyway_api::names::KK_CLUSTER_NAME_LABEL;
use keyway_api::{KKHost, KKMachine};

use super::{Instance, is_inherited};
use crate::context::Context;
use crate::host::listed_as;
use crate::meta::label;
use crate::runtime::{Group, Key, Reader};

/// The group of the KKMachines that have CAPKK's label and have not been taken over.
pub(crate) fn group(machine: &KKMachine) -> Option<Group<'static>> {
    is_inherited(machine, false).then_some(Group::Inherited)
}

/// The hosts of a namespace that look free and are not.
#[derive(Default)]
pub(crate) struct Occupied {
    /// By KKCluster, and name in its list.
    names: HashSet<(String, String)>,
    /// These also catch a host that was renamed, or that a second cluster lists.
    addresses: HashSet<String>,
}

impl Occupied {
    /// Those in the namespace of `key`. The reader is woken when one of them is no longer so.
    pub fn find(cx: &Context, reader: &Reader<'_>, key: &Key) -> Self {
        let mut occupied = Self::default();
        for machine in cx.kk_machines.group(reader, &Group::Inherited.beside(key)) {
            occupied.add_machine(&machine);
        }
        for instance in cx.inherited.group(reader, &Group::All.beside(key)) {
            occupied.add_instance(&instance);
        }
        occupied
    }

    fn add_machine(&mut self, machine: &KKMachine) {
        let kk_cluster = label(machine, KK_CLUSTER_NAME_LABEL).unwrap_or_default();
        self.names
            .insert((kk_cluster.into(), machine.spec.instance_id.clone()));
    }

    fn add_instance(&mut self, instance: &Instance) {
        let kk_cluster = label(instance, KK_CLUSTER_NAME_LABEL).unwrap_or_default();
        self.names
            .insert((kk_cluster.into(), Key::of(instance).name));
        let addresses = [&instance.spec.address, &instance.spec.internal_address];
        self.addresses
            .extend(addresses.into_iter().filter(|it| !it.is_empty()).cloned());
    }

    pub fn includes(&self, host: &KKHost) -> bool {
        let by_name = listed_as(host).is_some_and(|(kk_cluster, name)| {
            !self.names.is_empty() && self.names.contains(&(kk_cluster.into(), name.into()))
        });
        by_name
            || self.addresses.contains(&host.spec.host.address)
            || self.addresses.contains(&host.spec.host.internal_address)
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;

    use super::*;
    use crate::meta::LISTED_AS;

    fn host(listed: &str, address: &str) -> KKHost {
        let mut host = KKHost::default();
        host.annotations_mut()
            .insert(LISTED_AS.into(), listed.into());
        host.spec.host.address = address.into();
        host
    }

    #[test]
    fn an_equal_name_in_another_cluster_is_another_host() {
        let (mut occupied, mut machine) = (Occupied::default(), KKMachine::default());
        machine
            .labels_mut()
            .insert(KK_CLUSTER_NAME_LABEL.into(), "shop".into());
        machine.spec.instance_id = "a".into();
        occupied.add_machine(&machine);
        assert!(occupied.includes(&host("shop/a", "192.0.2.1")));
        assert!(!occupied.includes(&host("shop/b", "192.0.2.2")));
        assert!(!occupied.includes(&host("blog/a", "192.0.2.3")));
    }

    #[test]
    fn an_equal_address_is_the_same_host_under_any_name() {
        let (mut occupied, mut instance) = (Occupied::default(), Instance::default());
        instance.spec.address = "192.0.2.1".into();
        occupied.add_instance(&instance);
        assert!(occupied.includes(&host("blog/renamed", "192.0.2.1")));
        assert!(!occupied.includes(&host("blog/other", "192.0.2.2")));
    }
}
