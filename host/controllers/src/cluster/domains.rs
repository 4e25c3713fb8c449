//! The failure domains of a cluster's hosts. Cluster API puts a control plane's Machine in any
//! domain that is marked for it, and then waits for ever, so one with no host to give is not marked.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use keyway_api::capi::Cluster;
use keyway_api::names::CONTROL_PLANE_ROLE;
use keyway_api::{ClaimState, FailureDomain, Host, KKCluster, KKHost};
use keyway_engine::Fault;

use crate::context::Context;
use crate::host::{Listing, listed_as};
use crate::meta::is_deleting;
use crate::runtime::{Group, Key, Reader};

/// As many as a Cluster's status can hold.
const MAX_DOMAINS: usize = 100;

/// What a host is to the cluster's control plane.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Free,
    Member,
    Unavailable,
}

/// `hosts` are all those of the namespace.
pub(super) fn find(
    cx: &Context,
    reader: &Reader<'_>,
    (cluster, kk_cluster): (&Cluster, &KKCluster),
    listing: &Listing,
    hosts: &[Arc<KKHost>],
) -> Result<Vec<FailureDomain>, Fault> {
    let key = Key::of(cluster);
    let (mut listed, mut all) = (HashMap::new(), Vec::new());
    for host in hosts {
        if listed_as(host).is_some() {
            listed.extend(listing.position(host).map(|position| (position, host)));
        } else if cx.looks_after(&**host) && listing.includes(host)? {
            all.push((&host.spec.host, Some(host)));
        }
    }
    let entries = listing.pool.hosts.iter().enumerate();
    all.extend(entries.map(|(position, entry)| (&entry.host, listed.get(&position).copied())));
    if all.iter().all(|(host, _)| host.failure_domain.is_empty()) {
        return Ok(Vec::new());
    }
    for group in [Group::Free, Group::Dirty] {
        cx.hosts.follow_members(reader, &group.beside(&key));
    }
    let use_of = |object: &Arc<KKHost>| {
        // It may have changed between the listing and the following.
        let host = cx
            .hosts
            .peek(&Key::of(&**object))
            .unwrap_or_else(|| object.clone());
        match host
            .spec
            .claim
            .as_ref()
            .filter(|claim| claim.state != ClaimState::Released)
        {
            None if !host.spec.maintenance && !is_deleting(&*host) => Use::Free,
            Some(claim) if claim.state == ClaimState::Claimed && claim.cluster == key.name => {
                let owner = cx.machines.peek(&key.sibling(&claim.owner));
                if owner.is_none_or(|owner| owner.is_control_plane()) {
                    Use::Member
                } else {
                    Use::Unavailable
                }
            }
            _ => Use::Unavailable,
        }
    };
    let uses: Vec<_> = all
        .iter()
        .map(|(host, object)| (*host, object.map_or(Use::Free, use_of)))
        .collect();
    Ok(domains(&uses, &super::endpoint_host(kk_cluster, cluster)))
}

fn domains(hosts: &[(&Host, Use)], endpoint: &str) -> Vec<FailureDomain> {
    let may_lead = |(host, use_): &(&Host, Use)| {
        *use_ != Use::Unavailable && host.has_role(CONTROL_PLANE_ROLE)
    };
    // The first Machine has to be on the host whose own address is the endpoint.
    let first = hosts
        .iter()
        .find(|entry| may_lead(entry) && entry.1 == Use::Free && entry.0.has_address(endpoint));
    let mut domains = BTreeMap::<&str, bool>::new();
    for entry @ (host, _) in hosts
        .iter()
        .filter(|(host, _)| !host.failure_domain.is_empty())
    {
        *domains.entry(&host.failure_domain).or_default() |= may_lead(entry)
            && first.is_none_or(|(first, _)| first.failure_domain == host.failure_domain);
    }
    let mut domains: Vec<_> = domains
        .into_iter()
        .map(|(name, control_plane)| FailureDomain {
            name: name.into(),
            control_plane,
            ..FailureDomain::default()
        })
        .collect();
    domains.sort_by_key(|domain| !domain.control_plane);
    domains.truncate(MAX_DOMAINS);
    domains
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each host is alone in a domain that is named after its address.
    fn marked(uses: &[(&str, Use)], endpoint: &str) -> Vec<String> {
        let host = |name: &str| Host {
            address: name.into(),
            failure_domain: name.into(),
            ..Host::default()
        };
        let hosts: Vec<_> = uses
            .iter()
            .map(|(name, use_)| (host(name), *use_))
            .collect();
        let hosts: Vec<_> = hosts.iter().map(|(host, use_)| (host, *use_)).collect();
        let all = domains(&hosts, endpoint);
        assert_eq!(all.len(), uses.len());
        all.into_iter()
            .filter(|domain| domain.control_plane)
            .map(|domain| domain.name)
            .collect()
    }

    #[test]
    fn a_domain_with_no_host_to_give_is_not_for_the_control_plane() {
        let uses = [
            ("a", Use::Unavailable),
            ("b", Use::Member),
            ("c", Use::Free),
        ];
        assert_eq!(marked(&uses, "balancer"), ["b", "c"]);
    }

    #[test]
    fn the_control_plane_starts_in_the_domain_of_its_endpoint() {
        assert_eq!(marked(&[("a", Use::Free), ("b", Use::Free)], "b"), ["b"]);
        assert_eq!(
            marked(&[("a", Use::Free), ("b", Use::Member)], "b"),
            ["a", "b"]
        );
    }
}
