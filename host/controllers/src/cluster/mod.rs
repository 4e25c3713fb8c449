//! KKCluster: its endpoint, failure domains, hosts and plugins.

mod belongings;
mod delete;
mod domains;
mod inline;

use std::sync::Arc;

use keyway_api::capi::Cluster;
use keyway_api::conditions::set_paused;
use keyway_api::names::{CLUSTER_FINALIZER, MANAGED_BY_ANNOTATION};
use keyway_api::{Endpoint, KKCluster, KKClusterStatus};

pub(crate) use belongings::{mark_login, reconcile_config_map, reconcile_secret};

use crate::context::Context;
use crate::meta::{
    adoption_grace, annotation, cluster_name, is_deleting, is_paused, owner, set_finalizer,
};
use crate::plugins;
use crate::report::{Mood, READY, Report};
use crate::runtime::{Group, Key, Next, Reader};

const HOSTS_VALID: &str = "HostsValid";
const PLUGINS_READY: &str = "PluginsReady";

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    let ours = |cluster: &Arc<KKCluster>| cx.is_in_charge_of(&**cluster);
    let Some(kk_cluster) = cx.kk_clusters.peek(key).filter(ours) else {
        cx.listings.forget(key);
        plugins::forget(cx, key);
        return Ok(None);
    };
    let cluster =
        cluster_name(&*kk_cluster).and_then(|name| cx.clusters.get(reader, &key.sibling(name)));
    belongings::mark(cx, &kk_cluster);
    let paused = is_paused(&*kk_cluster, cluster.as_deref());
    if annotation(&*kk_cluster, MANAGED_BY_ANNOTATION).is_some() {
        // The object is another's to write. Its machines are still ours, and need their hosts.
        if !paused && !is_deleting(&*kk_cluster) && cluster.is_some() {
            let hosts = cx.hosts.group(reader, &Group::All.beside(key));
            inline::sync(
                cx,
                reader,
                &kk_cluster,
                &cx.listings.of(&kk_cluster),
                &hosts,
            )
            .await?;
        }
        return Ok(None);
    }
    if paused {
        return write_status(cx, &kk_cluster, true, Vec::new(), |_| {})
            .await
            .map(|()| None);
    }
    if is_deleting(&*kk_cluster) {
        return delete::reconcile(cx, reader, &kk_cluster).await;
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
    let ready = readiness(
        &kk_cluster.spec.control_plane_endpoint,
        endpoint.as_ref(),
        cluster,
    );
    let has_endpoint = ready.mood == Mood::Good;
    let adopt = |object: &mut KKCluster| {
        set_finalizer(object, CLUSTER_FINALIZER, true);
        if let Some(endpoint) = endpoint.filter(|_| has_endpoint) {
            object.spec.control_plane_endpoint = endpoint;
        }
    };
    let kk_cluster = cx.kk_clusters.update(kk_cluster, adopt).await?;

    let listing = cx.listings.of(&kk_cluster);
    let hosts = cx
        .hosts
        .group(reader, &Group::All.beside(&Key::of(&*kk_cluster)));
    let domains = domains::find(cx, reader, (cluster, &kk_cluster), &listing, &hosts);
    let invalid = domains
        .as_ref()
        .err()
        .or(listing.pool.duplicates.values().next())
        .cloned()
        .or(inline::readdressed(cx, reader, &listing, &hosts));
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

/// `given` is what the KKCluster has, and `wanted` what it should have. Only empty fields are filled.
fn readiness(given: &Endpoint, wanted: Option<&Endpoint>, cluster: &Cluster) -> Report {
    match wanted {
        Some(wanted) if !given.host.is_empty() && given.host != wanted.host => Report::new(
            Mood::Bad,
            "EndpointConflict",
            format!(
                "controlPlaneEndpoint.host is {}, but controlPlaneLoadBalancer.host is {}. To fix: make them the same, or leave controlPlaneEndpoint out",
                given.host, wanted.host
            ),
        ),
        None if cluster.spec.control_plane_endpoint.host.is_empty() => Report::pending(
            "WaitingForEndpoint",
            "the cluster has no endpoint. To fix: set spec.controlPlaneLoadBalancer.host",
        ),
        _ => Report::good("Provisioned"),
    }
}

/// The name or address that the cluster's API server answers at.
pub(crate) fn endpoint_host(kk_cluster: &KKCluster, cluster: &Cluster) -> String {
    let own = kk_cluster.spec.endpoint(None);
    own.map_or_else(
        || cluster.spec.control_plane_endpoint.host.clone(),
        |own| own.host,
    )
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
    for (type_, report) in &reports {
        report.warn_if_news(&cx.client, &**cluster, type_).await;
    }
    Ok(())
}
