//! The free hosts that workers leave to control planes, their own cluster's or another's.
//! Cluster API makes a control plane's Machines one after another, long after the first workers.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use keyway_api::capi::Cluster;
use keyway_api::{KKCluster, KKMachineSpec};
use kube::ResourceExt;

use super::demand::Demand;
use crate::context::Context;
use crate::job::Family;
use crate::meta::is_deleting;
use crate::runtime::{Group, Key, Reader};

/// The size of a control plane, for the moment before Cluster API has read it.
const PRESUMED_REPLICAS: usize = 3;

/// The names of the KKHosts that this worker must not take.
pub(super) fn reserved(cx: &Context, reader: &Reader<'_>, worker: &Family) -> HashSet<String> {
    let nodes = &worker.kk_cluster.spec.nodes;
    let key = Key::of(&*worker.cluster);
    let clusters = if nodes.selector.is_none() && !nodes.instances.is_empty() {
        vec![worker.cluster.clone()]
    } else {
        cx.clusters.group(reader, &Group::All.beside(&key))
    };
    let mut reserved = HashSet::new();
    for cluster in clusters {
        let key = Key::of(&*cluster);
        if let Some(cluster) = cx
            .clusters
            .get(reader, &key)
            .filter(|cluster| !is_deleting(&**cluster))
            && let Some(kk_cluster) = cx.infrastructure(reader, &key)
            && cx.looks_after(&*kk_cluster)
        {
            reserve(cx, reader, &cluster, &kk_cluster, &mut reserved);
        }
    }
    reserved
}

/// Adds the hosts that one control plane has yet to claim.
fn reserve(
    cx: &Context,
    reader: &Reader<'_>,
    cluster: &Cluster,
    kk_cluster: &Arc<KKCluster>,
    reserved: &mut HashSet<String>,
) {
    let key = Key::of(cluster);
    let machines = cx
        .machines
        .group(reader, &Group::ControlPlane(&key.name).beside(&key));
    let desired = match &cluster.status.control_plane {
        // A control plane that runs with no Machines is hosted elsewhere.
        _ if machines.is_empty() && cluster.status.initialization.control_plane_initialized => 0,
        Some(status) => status.desired_replicas,
        None if cluster.spec.control_plane_ref.name.is_empty() => 0,
        None => PRESUMED_REPLICAS,
    };
    let mut keep = |spec: &KKMachineSpec, domain: &str| {
        let demand = Demand {
            cluster,
            kk_cluster,
            spec,
            control_plane: true,
            domain,
        };
        // A selector that is invalid is that cluster's own trouble.
        let best = demand.best(cx, reader, |host| reserved.contains(&host.name_any()));
        best.ok()
            .flatten()
            .is_some_and(|(host, _)| reserved.insert(host.name_any()))
    };

    let statuses = kk_cluster
        .status
        .iter()
        .flat_map(|status| &status.failure_domains);
    let mut spread: BTreeMap<&str, usize> = statuses
        .filter(|domain| domain.control_plane)
        .map(|domain| (domain.name.as_str(), 0))
        .collect();
    let mut sample = Arc::default();
    for machine in &machines {
        let (name, domain) = (
            &machine.spec.infrastructure_ref.name,
            machine.spec.failure_domain.as_str(),
        );
        spread.entry(domain).and_modify(|count| *count += 1);
        sample = cx
            .kk_machines
            .get(reader, &key.sibling(name))
            .unwrap_or(sample);
        if !cx
            .hosts
            .has_members(reader, &Group::HeldBy(name).beside(&key))
        {
            keep(&sample.spec, domain);
        }
    }
    for domain in next_domains(spread, desired.saturating_sub(machines.len())) {
        if !keep(&sample.spec, domain) && !keep(&sample.spec, "") {
            break;
        }
    }
}

/// A failure domain for each host that `replicas` more Machines may need; `""` if there are none.
/// A new Machine goes to any of the emptiest domains, so each of those needs a host.
fn next_domains(mut spread: BTreeMap<&str, usize>, replicas: usize) -> impl Iterator<Item = &str> {
    if spread.is_empty() {
        spread.insert("", 0);
    }
    let mut left = replicas;
    let rounds = std::iter::from_fn(move || {
        let fewest = *spread.values().min().filter(|_| left > 0)?;
        let mut emptiest = Vec::new();
        for (domain, count) in spread.iter_mut().filter(|(_, count)| **count == fewest) {
            *count += 1;
            emptiest.push(*domain);
        }
        left = left.saturating_sub(emptiest.len());
        Some(emptiest)
    });
    rounds.flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn however_ties_are_broken_each_replica_finds_a_host_in_its_domain(
            mut spread in prop::collection::btree_map(prop::sample::select(vec!["a", "b", "c", "d"]), 0usize..3, 1..5),
            ties in prop::collection::vec(any::<prop::sample::Index>(), 0..8),
        ) {
            let mut kept: Vec<_> = next_domains(spread.clone(), ties.len()).collect();
            prop_assert!(kept.len() < ties.len() + spread.len());
            for tie in ties {
                let fewest = *spread.values().min().unwrap();
                let emptiest: Vec<_> = spread.iter().filter(|(_, count)| **count == fewest).map(|(domain, _)| *domain).collect();
                let domain = *tie.get(&emptiest);
                let host = kept.iter().position(|kept| *kept == domain);
                prop_assert!(host.is_some());
                kept.remove(host.unwrap());
                spread.insert(domain, fewest + 1);
            }
        }
    }

    #[test]
    fn with_no_domains_each_replica_gets_one_host() {
        assert_eq!(
            next_domains(BTreeMap::new(), 3).collect::<Vec<_>>(),
            [""; 3]
        );
    }
}
