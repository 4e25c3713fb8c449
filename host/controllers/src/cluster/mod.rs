//! KKCluster: its endpoint, failure domains, hosts and plugins.

mod inline;

use std::collections::BTreeMap;
use std::sync::Arc;

use keyway_api::capi::Cluster;
use keyway_api::names::{CLUSTER_FINALIZER, CONTROL_PLANE_ROLE, MANAGED_BY_ANNOTATION};
use keyway_api::{ClaimState, FailureDomain, KKCluster, KKClusterStatus, KKHost};
use keyway_engine::Fault;
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use crate::context::Context;
use crate::host::{Listing, listed_as};
use crate::meta::{
    DELETE_FOR_MOVE, adoption_grace, after_deletion, annotation, cluster_name, has_finalizer,
    is_deleting, is_paused, owner, set_finalizer,
};
use crate::plugins;
use crate::report::{Mood, READY, Report, set_paused, some_of};
use crate::runtime::{Group, Key, Next, Reader};

const HOSTS_VALID: &str = "HostsValid";
const PLUGINS_READY: &str = "PluginsReady";

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    let ours = |cluster: &Arc<KKCluster>| {
        cx.looks_after(&**cluster)
            && [MANAGED_BY_ANNOTATION, DELETE_FOR_MOVE]
                .iter()
                .all(|name| annotation(&**cluster, name).is_none())
    };
    let Some(kk_cluster) = cx.kk_clusters.peek(key).filter(ours) else {
        cx.listings.forget(key);
        plugins::forget(cx, key);
        return Ok(None);
    };
    let cluster =
        cluster_name(&*kk_cluster).and_then(|name| cx.clusters.get(reader, &key.sibling(name)));
    if is_paused(&*kk_cluster, cluster.as_deref()) {
        return write_status(cx, &kk_cluster, true, Vec::new(), |_| {})
            .await
            .map(|()| None);
    }
    if is_deleting(&*kk_cluster) {
        return delete(cx, reader, &kk_cluster).await;
    }
    match cluster.filter(|_| owner(&*kk_cluster, "Cluster").is_some()) {
        Some(cluster) => provision(cx, reader, &kk_cluster, &cluster).await,
        None => {
            if let Some(end) = adoption_grace(&*kk_cluster) {
                return Ok(Some(end));
            }
            let report = Report::pending("WaitingForCluster", "no Cluster owns this KKCluster yet");
            write_status(cx, &kk_cluster, false, vec![(READY, report)], |_| {})
                .await
                .map(|()| None)
        }
    }
}

async fn provision(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    kk_cluster: &Arc<KKCluster>,
    cluster: &Cluster,
) -> kube::Result<Next> {
    let endpoint = kk_cluster
        .spec
        .endpoint(cluster.spec.cluster_network.api_server_port);
    let has_endpoint = endpoint.is_some() || !cluster.spec.control_plane_endpoint.host.is_empty();
    let adopt = |object: &mut KKCluster| {
        set_finalizer(object, CLUSTER_FINALIZER, true);
        if let Some(endpoint) = endpoint {
            object.spec.control_plane_endpoint = endpoint;
        }
    };
    let kk_cluster = cx.kk_clusters.update(kk_cluster, adopt).await?;

    let listing = cx.listings.of(&kk_cluster);
    let hosts = cx
        .hosts
        .group(reader, &Group::All.beside(&Key::of(&*kk_cluster)));
    let domains = failure_domains(cx, &listing, &hosts);
    let ready = if has_endpoint {
        Report::good("Provisioned")
    } else {
        Report::pending(
            "WaitingForEndpoint",
            "the cluster has no endpoint. To fix: set spec.controlPlaneLoadBalancer.host",
        )
    };
    let invalid = domains
        .as_ref()
        .err()
        .or(listing.pool.duplicates.values().next())
        .cloned();
    let mut reports = vec![
        (READY, ready),
        (
            HOSTS_VALID,
            invalid.map_or_else(|| Report::good("Valid"), Report::from),
        ),
    ];
    if !cluster.status.initialization.infrastructure_provisioned {
        plugins::warm_up(cx, &kk_cluster);
    }
    let (survey, next) = plugins::survey(cx, reader, &kk_cluster);
    reports.extend(
        survey
            .as_ref()
            .map(|survey| (PLUGINS_READY, survey.report.clone())),
    );
    let fill = |status: &mut KKClusterStatus| {
        status.initialization.provisioned |= has_endpoint;
        if let Ok(domains) = domains {
            status.failure_domains = domains;
        }
        if let Some(survey) = survey {
            status.plugins = survey.statuses;
        }
    };
    // Hosts are made meanwhile: it takes Cluster API a while to come up with the first Machine.
    let (written, synced) = tokio::join!(
        write_status(cx, &kk_cluster, false, reports, fill),
        inline::sync(cx, reader, &kk_cluster, &listing, &hosts)
    );
    written.and(synced).map(|()| next)
}

fn failure_domains(
    cx: &Context,
    listing: &Listing,
    hosts: &[Arc<KKHost>],
) -> Result<Vec<FailureDomain>, Fault> {
    let mut all: Vec<_> = listing.pool.hosts.iter().map(|entry| &entry.host).collect();
    for host in hosts
        .iter()
        .filter(|host| listed_as(host).is_none() && cx.looks_after(&***host))
    {
        all.extend(listing.includes(host)?.then_some(&host.spec.host));
    }
    let mut domains = BTreeMap::<&str, bool>::new();
    for host in all
        .into_iter()
        .filter(|host| !host.failure_domain.is_empty())
    {
        *domains.entry(&host.failure_domain).or_default() |= host.has_role(CONTROL_PLANE_ROLE);
    }
    let domain = |(name, control_plane): (&str, bool)| FailureDomain {
        name: name.into(),
        control_plane,
        ..FailureDomain::default()
    };
    Ok(domains.into_iter().map(domain).collect())
}

/// A KKCluster holds its hosts' logins, so it stays until they are clean, or given up.
async fn delete(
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
    let in_use = hosts
        .iter()
        .flat_map(|host| &host.spec.claim)
        .any(|claim| claim.state == ClaimState::Claimed);
    let deadline = after_deletion(&**kk_cluster, cx.options.reset_timeout);
    let names = some_of(hosts.iter().map(|host| host.name_any()), ", ");
    if in_use || (!hosts.is_empty() && Instant::now() < deadline) {
        let report = Report::pending(
            "WaitingForHosts",
            format!("these hosts are not clean yet: {names}; see `kubectl get kkhosts`"),
        );
        write_status(cx, kk_cluster, false, vec![(READY, report)], |_| {}).await?;
        return Ok((!in_use).then_some(deadline));
    }
    for host in &hosts {
        // It outlives the cluster, so that nobody takes the machine for clean.
        cx.hosts
            .update(host, |host| {
                host.owner_references_mut()
                    .retain(|owner| owner.kind != "KKCluster")
            })
            .await?;
    }
    cx.kk_clusters
        .update(kk_cluster, |object| {
            set_finalizer(object, CLUSTER_FINALIZER, false)
        })
        .await?;
    if !hosts.is_empty() {
        let message = format!(
            "these hosts stay dirty: {names}. To fix: run `keyway host reset` on them, then delete their KKHosts"
        );
        Report::new(Mood::Bad, "HostGivenUp", message)
            .announce(&cx.client, kk_cluster.object_ref(&()))
            .await;
    }
    Ok(None)
}

async fn write_status(
    cx: &Context,
    cluster: &Arc<KKCluster>,
    paused: bool,
    reports: Vec<(&str, Report)>,
    fill: impl FnOnce(&mut KKClusterStatus),
) -> kube::Result<()> {
    let change = |cluster: &mut KKCluster| {
        let status = cluster.status.get_or_insert_default();
        set_paused(&mut status.conditions, paused, cluster.metadata.generation);
        for (type_, report) in &reports {
            report.set(&mut status.conditions, type_, cluster.metadata.generation);
        }
        fill(status);
    };
    cx.kk_clusters.update_status(cluster, change).await?;
    let before = cluster
        .status
        .as_ref()
        .map(|status| status.conditions.as_slice())
        .unwrap_or_default();
    for (type_, report) in &reports {
        if report.mood == Mood::Bad && report.is_news(before, type_) {
            report.announce(&cx.client, cluster.object_ref(&())).await;
        }
    }
    Ok(())
}
