//! The end of a KKCluster. It stays while a machine uses a host; a host that is not clean outlives it.

use std::sync::Arc;

use keyway_api::names::CLUSTER_FINALIZER;
use keyway_api::{Auth, ClaimState, KKCluster, KKHost};
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use super::write_status;
use crate::context::Context;
use crate::host::listed_as;
use crate::meta::{OUTLIVED, after_deletion, cluster_name, has_finalizer, set_finalizer};
use crate::report::{Mood, READY, Report, some_of};
use crate::runtime::{Group, Key, Next, Reader};

pub(super) async fn reconcile(
    cx: &Context,
    reader: &Reader<'_>,
    kk_cluster: &Arc<KKCluster>,
) -> kube::Result<Next> {
    if !has_finalizer(&**kk_cluster, CLUSTER_FINALIZER) {
        return Ok(None);
    }
    let key = Key::of(&**kk_cluster);
    let group = Group::OfCluster(cluster_name(&**kk_cluster).unwrap_or(&key.name)).beside(&key);
    let hosts: Vec<_> = cx
        .hosts
        .group(reader, &group)
        .iter()
        .filter_map(|host| cx.hosts.get(reader, &Key::of(&**host)))
        .collect();
    let in_use = hosts.iter().flat_map(|host| &host.spec.claim).any(|claim| {
        claim.state == ClaimState::Claimed
            && cx.kk_machines.exists(reader, &key.sibling(&claim.machine))
    });
    // A claim has the rest of the login, but credentials are never copied.
    let is_inline = |auth: &Auth| *auth != auth.without_credentials();
    let (listing, shared) = (cx.listings.of(kk_cluster), &kk_cluster.spec.nodes.auth);
    let holds_login = hosts.iter().any(|host| {
        is_inline(shared)
            || listing
                .entry(host)
                .is_some_and(|entry| is_inline(&entry.host.auth))
    });
    let deadline = after_deletion(&**kk_cluster, cx.options.reset_timeout);
    let names = some_of(hosts.iter().map(|host| host.name_any()), ", ");
    if in_use || (holds_login && Instant::now() < deadline) {
        let report = Report::pending(
            "WaitingForHosts",
            format!("these hosts are not clean yet: {names}; see `kubectl get kkhosts`"),
        );
        write_status(cx, kk_cluster, false, vec![(READY, report)], |_| {}).await?;
        return Ok((!in_use).then_some(deadline));
    }
    for host in &hosts {
        cx.hosts.update(host, |host| outlive(host, shared)).await?;
    }
    cx.kk_clusters
        .update(kk_cluster, |object| {
            set_finalizer(object, CLUSTER_FINALIZER, false)
        })
        .await?;
    if !hosts.is_empty() {
        let message = format!(
            "these hosts are not clean: {names}. To fix: see `kubectl get kkhosts -o wide`"
        );
        Report::new(Mood::Bad, "HostGivenUp", message)
            .announce(&cx.client, kk_cluster.object_ref(&()))
            .await;
    }
    Ok(None)
}

/// Keeps a KKHost from going with its KKCluster, so that nobody takes the machine for clean.
fn outlive(host: &mut KKHost, shared: &Auth) {
    if let Some(claim) = &mut host.spec.claim {
        claim.auth = shared.without_credentials();
    }
    if listed_as(host).is_some() {
        host.owner_references_mut()
            .retain(|owner| owner.kind != "KKCluster");
        host.annotations_mut()
            .insert(OUTLIVED.into(), String::new());
    }
}
