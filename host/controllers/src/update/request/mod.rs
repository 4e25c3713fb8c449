//! An upgrade that is asked for by an annotation on the KKCluster, as with CAPKK.
//!
//! The cluster's reconcile checks the version and calls one node after the other. Cluster API's
//! objects keep the old version until their nodes have the new one, so it has nothing to roll out.

mod record;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use keyway_api::capi::Cluster;
use keyway_api::names::MANAGED_BY_ANNOTATION;
use keyway_api::{ClaimState, KKCluster, KKHost, NodeVersions, conditions};
use keyway_engine::Fault;
use kube::{Resource, ResourceExt};

use super::change_of;
use super::version::{check_step, node_versions, refused};
use crate::context::Context;
use crate::meta::{annotation, cluster_name, is_deleting, is_paused};
use crate::report::{Conditioned, Mood, Report};
use crate::runtime::{Group, Key, Next, Reader, Topic, lock};
use record::{Part, Recorder};

pub(super) const ANNOTATION: &str =
    "kkcluster.infrastructure.cluster.x-k8s.io/in-place-upgrade-version";
const CONDITION: &str = "InPlaceUpgrade";

/// What the cluster's reconcile has made of an annotation. After a restart it is made again.
#[derive(Clone, Default)]
struct Order {
    asked: String,
    /// `None` if it was refused.
    version: Option<String>,
    host: Option<Key>,
    /// Whether the control plane's objects have the version.
    is_half_recorded: bool,
}

#[derive(Default)]
pub(super) struct Orders(Mutex<HashMap<Key, Order>>);

/// What the annotation means for one node.
pub(super) enum Summons {
    None,
    Undecided,
    Later(String),
    Now(String),
}

pub(super) fn summons(
    cx: &Context,
    reader: &Reader<'_>,
    cluster: &KKCluster,
    host: &KKHost,
) -> Summons {
    let Some(asked) = asked(cluster).filter(|_| is_ours(cx, cluster)) else {
        return Summons::None;
    };
    let key = Key::of(cluster);
    reader.follow(topic(&key));
    reader.follow(call_topic(&Key::of(host)));
    let order = lock(&cx.updates.orders.0).get(&key).cloned();
    match order.filter(|order| order.asked == asked) {
        None => Summons::Undecided,
        Some(Order { version: None, .. }) => Summons::None,
        Some(Order {
            version: Some(version),
            host: called,
            ..
        }) => match called == Some(Key::of(host)) {
            true => Summons::Now(version),
            false => Summons::Later(version),
        },
    }
}

fn asked(cluster: &KKCluster) -> Option<&str> {
    annotation(cluster, ANNOTATION)
}

fn is_ours(cx: &Context, cluster: &KKCluster) -> bool {
    cx.is_in_charge_of(cluster) && annotation(cluster, MANAGED_BY_ANNOTATION).is_none()
}

/// The version that all of a cluster's nodes are to get.
fn topic(cluster: &Key) -> Topic {
    Topic::Object("upgrade", cluster.clone())
}

/// Whether it is this host's turn, which concerns no other.
fn call_topic(host: &Key) -> Topic {
    Topic::Object("call", host.clone())
}

fn publish(cx: &Context, cluster: &Key, order: Option<Order>) {
    let mut orders = lock(&cx.updates.orders.0);
    let before = match &order {
        Some(order) => orders.insert(cluster.clone(), order.clone()),
        None => orders.remove(cluster),
    };
    let both = [before.as_ref(), order.as_ref()];
    let [old, new] = both.map(|order| order.map(|order| (&order.asked, &order.version)));
    if old != new {
        cx.queue.publish(&topic(cluster));
    }
    let [old, new] = both.map(|order| order?.host.as_ref());
    if old != new {
        for host in old.into_iter().chain(new) {
            cx.queue.publish(&call_topic(host));
        }
    }
}

/// One of the cluster's nodes.
#[derive(Debug)]
struct Member {
    host: Key,
    control_plane: bool,
    /// `None` until it is provisioned or adopted.
    installed: Option<NodeVersions>,
    wanted: NodeVersions,
    is_upgrading: bool,
}

impl Member {
    fn is_behind(&self) -> bool {
        self.is_upgrading || self.installed.as_ref() != Some(&self.wanted)
    }
}

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    let Some(kk_cluster) = cx.kk_clusters.peek(key) else {
        cx.updates.fingerprints.forget(key);
        publish(cx, key, None);
        return Ok(None);
    };
    let cluster =
        cluster_name(&*kk_cluster).and_then(|name| cx.clusters.get(reader, &key.sibling(name)));
    let Some(cluster) = cluster
        .filter(|cluster| is_ours(cx, &kk_cluster) && !is_paused(&*kk_cluster, Some(cluster)))
    else {
        publish(cx, key, None);
        return Ok(None);
    };
    let leaving = is_deleting(&*cluster) || is_deleting(&*kk_cluster);
    let Some(asked) = asked(&kk_cluster).filter(|_| !leaving) else {
        publish(cx, key, None);
        if conditions::is(kk_cluster.conditions(), CONDITION, false) {
            Recorder::new(cx, &cluster, "").resume_all().await?;
            write_condition(cx, &kk_cluster, None).await?;
        }
        return Ok(None);
    };
    let mut order = Order {
        asked: asked.into(),
        ..Order::default()
    };
    let outcome = match accept(cx, reader, &cluster, asked) {
        Ok((version, members)) => {
            let earlier = lock(&cx.updates.orders.0).get(key).cloned();
            order.is_half_recorded =
                earlier.is_some_and(|earlier| earlier.asked == asked && earlier.is_half_recorded);
            order.version = Some(version.clone());
            conduct(cx, reader, &cluster, &version, &members, &mut order).await
        }
        Err(fault) => Ok(fault.into()),
    };
    publish(cx, key, Some(order));
    let report = outcome.as_ref().map_or_else(record::trouble, Report::clone);
    let kk_cluster = write_condition(cx, &kk_cluster, Some(&report)).await?;
    if outcome?.mood == Mood::Good {
        let finish = |cluster: &mut KKCluster| drop(cluster.annotations_mut().remove(ANNOTATION));
        cx.kk_clusters.update(&kk_cluster, finish).await?;
    }
    Ok(record::retry(&report))
}

/// The version and the nodes, if all of them can go there.
fn accept(
    cx: &Context,
    reader: &Reader<'_>,
    cluster: &Cluster,
    asked: &str,
) -> Result<(String, Vec<Member>), Fault> {
    let version = keyway_jobs::kubernetes_version(asked)
        .map_err(|fault| refused(fault.cause, fault.remedy))?;
    if !cluster.spec.topology.version.is_empty() {
        return Err(refused(
            "a ClusterClass manages this cluster's version",
            "remove the annotation, and set the Cluster's spec.topology.version",
        ));
    }
    let members = members(cx, reader, &Key::of(cluster), &version);
    for member in &members {
        let step = member
            .installed
            .as_ref()
            .map(|installed| check_step(installed, &member.wanted));
        if let Some(Err(fault)) = step {
            return Err(refused(
                format!("host {}: {}", member.host.name, fault.cause),
                fault.remedy,
            ));
        }
    }
    Ok((version, members))
}

fn members(cx: &Context, reader: &Reader<'_>, cluster: &Key, version: &str) -> Vec<Member> {
    let hosts = cx
        .hosts
        .group(reader, &Group::OfCluster(&cluster.name).beside(cluster));
    let member = |host: &Arc<KKHost>| {
        let key = Key::of(&**host);
        let host = cx.hosts.get(reader, &key)?;
        let claim = host
            .spec
            .claim
            .as_ref()
            .filter(|claim| claim.state == ClaimState::Claimed)?;
        let kk_machine = cx.kk_machines.get(reader, &key.sibling(&claim.machine))?;
        let machine = cx.machines.get(reader, &key.sibling(&claim.owner))?;
        let versions = &claim.installed.versions;
        let is_node = !kk_machine.spec.provider_id.is_empty() && !versions.kubernetes.is_empty();
        (!is_deleting(&*machine) && !is_deleting(&*kk_machine)).then(|| Member {
            host: key,
            control_plane: machine.is_control_plane(),
            installed: is_node.then(|| versions.clone()),
            wanted: node_versions(version, &kk_machine.spec.container_manager),
            is_upgrading: change_of(&host).is_some_and(|change| change.upgrade_to.is_some()),
        })
    };
    hosts.iter().filter_map(member).collect()
}

/// The node to wait for: the one that is at it, else a control plane, else a worker.
fn next(members: &[Member]) -> Option<&Member> {
    let behind = members.iter().filter(|member| member.is_behind());
    behind.min_by_key(|member| {
        (
            !member.is_upgrading,
            !member.control_plane,
            member.installed.is_none(),
        )
    })
}

async fn conduct(
    cx: &Context,
    reader: &Reader<'_>,
    cluster: &Cluster,
    version: &str,
    members: &[Member],
    order: &mut Order,
) -> kube::Result<Report> {
    let recorder = Recorder::new(cx, cluster, version);
    // Not left to the end: a control plane that is replaced meanwhile must get the new version.
    if !order.is_half_recorded
        && !members
            .iter()
            .any(|member| member.control_plane && member.is_behind())
    {
        if let Some(report) = recorder.record(Part::ControlPlane).await? {
            return Ok(report);
        }
        order.is_half_recorded = true;
    }
    let Some(member) = next(members) else {
        let done = Report::new(Mood::Good, "Upgraded", format!("all nodes have {version}"));
        return Ok(recorder.record(Part::Workers).await?.unwrap_or(done));
    };
    order.host = Some(member.host.clone());
    let run = cx.jobs.last(reader, &member.host);
    if let Some(failure) = run.and_then(|run| run.failure()) {
        return Ok(Report::from(&failure));
    }
    if member.installed.is_none() {
        let message = format!(
            "host {} is not a running node yet. To fix: wait for it, or delete its Machine",
            member.host.name
        );
        return Ok(Report::pending("WaitingForNode", message));
    }
    let done = members.iter().filter(|member| !member.is_behind()).count();
    let message = format!(
        "{done} of {} nodes have {version}, and it is the turn of host {}",
        members.len(),
        member.host.name
    );
    Ok(Report::pending("Upgrading", message))
}

async fn write_condition(
    cx: &Context,
    cluster: &Arc<KKCluster>,
    report: Option<&Report>,
) -> kube::Result<Arc<KKCluster>> {
    let news = report.filter(|report| {
        report.mood != Mood::Pending && report.is_news(cluster.conditions(), CONDITION)
    });
    let set = |cluster: &mut KKCluster| {
        let conditions = &mut cluster.status.get_or_insert_default().conditions;
        match report {
            Some(report) => report.set(conditions, CONDITION, cluster.metadata.generation),
            None => conditions.retain(|shown| shown.type_ != CONDITION),
        }
    };
    let written = cx.kk_clusters.update_status(cluster, set).await?;
    if let Some(news) = news {
        news.announce(&cx.client, cluster.object_ref(&())).await;
    }
    Ok(written)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_node_that_is_behind_is_called_once_and_control_planes_come_first(
            nodes in prop::collection::vec(any::<(bool, bool)>(), 0..12),
        ) {
            let at = |version| node_versions(version, &Default::default());
            let member = |(index, &(control_plane, is_behind)): (usize, &(bool, bool))| Member {
                host: Key::new("a", index.to_string()),
                control_plane,
                installed: Some(at(if is_behind { "v1.33.4" } else { "v1.34.3" })),
                wanted: at("1.34.3"),
                is_upgrading: false,
            };
            let mut members: Vec<_> = nodes.iter().enumerate().map(member).collect();
            let mut roles = Vec::new();
            while let Some(called) = next(&members).map(|member| member.host.clone()) {
                let index: usize = called.name.parse().unwrap();
                members[index].is_upgrading = true;
                prop_assert_eq!(&next(&members).unwrap().host, &called);
                (members[index].is_upgrading, members[index].installed) = (false, Some(at("v1.34.3")));
                roles.push(!members[index].control_plane);
            }
            prop_assert!(roles.is_sorted());
            prop_assert_eq!(roles.len(), nodes.iter().filter(|node| node.1).count());
        }
    }
}
