//! Empties a node before an upgrade. Cluster API drains only before a deletion.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use keyway_api::capi::Machine;
use keyway_engine::Fault;
use kube::api::{EvictParams, ListParams};
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep};

use super::node::{NodeHandle, POLL, is_ready};
use super::workload::unreachable;
use crate::context::Context;
use crate::job::{Run, Stage};
use crate::meta::{EXCLUDE_DRAINING, after, annotation, is_deleting, label};
use crate::report::{Mood, Report, some_of};
use crate::runtime::{Group, Key};

const MIRROR: &str = "kubernetes.io/config.mirror";
const DRAIN_LABEL: &str = "cluster.x-k8s.io/drain";

#[derive(Debug, PartialEq)]
enum Treatment {
    Leave,
    Await,
    Evict,
}

/// Returns once the node may be disrupted, which the claim then records.
pub(crate) async fn drain(cx: &Context, run: &Run, machine: &Machine) -> Result<(), Fault> {
    // A half-upgraded control plane may have no API server to ask.
    if run.change(cx).is_some_and(|change| change.begun) {
        return Ok(());
    }
    // Whatever failed before has been got past.
    run.amend_change(cx, |change| change.failed = false).await?;
    run.enter(cx, Stage::Working);
    loop {
        // The timeout and the annotation can be set on a drain that is stuck.
        let newest = cx.machines.peek(&Key::of(machine));
        match round(cx, run, newest.as_deref().unwrap_or(machine)).await {
            Ok(None) => break,
            Ok(Some(report)) => run.tell(cx, report),
            Err(fault) => run.tell(cx, Report::from(fault)),
        }
        run.until_stopped(sleep(POLL)).await?;
    }
    run.amend_change(cx, |change| change.begun = true).await?;
    run.tell(cx, None);
    Ok(())
}

/// Does what can be done now, and says what is left to wait for.
async fn round(cx: &Context, run: &Run, machine: &Machine) -> Result<Option<Report>, Fault> {
    let node = NodeHandle::of(cx, machine).await?;
    if let Some(peer) = unready_peer(cx, &node, machine).await? {
        let message = format!(
            "Node {peer} of the control plane is not Ready, so {} is not taken down too. To fix: mend or replace it",
            node.name
        );
        return Ok(Some(Report::pending("WaitingForControlPlane", message)));
    }
    let some = node
        .nodes()
        .list_metadata(&ListParams::default().limit(2))
        .await;
    // A lone node's pods have nowhere to go, and this controller may be one of them.
    let is_alone = some.map_err(unreachable)?.items.len() < 2;
    if is_alone || annotation(machine, EXCLUDE_DRAINING).is_some() {
        return Ok(None);
    }
    let start = Time(Timestamp::now());
    run.amend_change(cx, |change| {
        change.draining_since.get_or_insert_with(|| start.clone());
    })
    .await?;
    node.cordon().await?;
    let left = evict_all(&node).await?;
    let since = run.change(cx).and_then(|change| change.draining_since);
    let timeout = machine.spec.deletion.node_drain_timeout_seconds;
    let is_over = timeout
        .filter(|seconds| *seconds > 0)
        .is_some_and(|seconds| {
            after(since.as_ref(), Duration::from_secs(seconds.into())) <= Instant::now()
        });
    Ok(left.filter(|_| !is_over))
}

/// Another Node of the control plane that is down, while this one is still up.
async fn unready_peer(
    cx: &Context,
    node: &NodeHandle,
    machine: &Machine,
) -> Result<Option<String>, Fault> {
    if !machine.is_control_plane() {
        return Ok(None);
    }
    let group = Group::ControlPlane(&machine.spec.cluster_name).beside(&Key::of(machine));
    for peer in cx.machines.peek_group(&group) {
        let name = &peer.status.node_ref.name;
        if !name.is_empty() && *name != node.name {
            let found = node.nodes().get_opt(name).await.map_err(unreachable)?;
            if !found.as_ref().is_some_and(is_ready) {
                return Ok(Some(name.clone()));
            }
        }
    }
    Ok(None)
}

async fn evict_all(node: &NodeHandle) -> Result<Option<Report>, Fault> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name));
    let pods = Api::<Pod>::all(node.client.clone()).list(&on_node).await;
    let (mut leaving, mut blocked) = (Vec::new(), Vec::new());
    for pod in pods.map_err(unreachable)? {
        let key = Key::of(&pod);
        match treatment(&pod) {
            Treatment::Leave => {}
            Treatment::Await => leaving.push(key),
            Treatment::Evict => {
                let pods = Api::<Pod>::namespaced(node.client.clone(), &key.namespace);
                match pods.evict(&key.name, &EvictParams::default()).await {
                    Ok(_) => leaving.push(key),
                    Err(kube::Error::Api(status)) if status.is_not_found() => {}
                    Err(kube::Error::Api(status)) => {
                        let mut causes = status.details.iter().flat_map(|details| &details.causes);
                        let why = causes
                            .next()
                            .map_or(&status.message, |cause| &cause.message);
                        blocked.push(format!("{key} ({why})"));
                    }
                    Err(error) => return Err(unreachable(error)),
                }
            }
        }
    }
    let name = &node.name;
    Ok(if !blocked.is_empty() {
        let message = format!(
            "Node {name} cannot evict {}. To fix: make room for the pod elsewhere, loosen its \
             disruption budget, or set nodeDrainTimeoutSeconds",
            some_of(blocked, ", ")
        );
        Some(Report::new(Mood::Bad, "DrainBlocked", message))
    } else if !leaving.is_empty() {
        let message = format!(
            "waiting for {} to leave Node {name}",
            some_of(leaving, ", ")
        );
        Some(Report::pending("Draining", message))
    } else {
        None
    })
}

fn treatment(pod: &Pod) -> Treatment {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    let mut owners = pod.owner_references().iter();
    let is_bound = annotation(pod, MIRROR).is_some()
        || owners.any(|owner| owner.controller == Some(true) && owner.kind == "DaemonSet");
    match label(pod, DRAIN_LABEL) {
        _ if is_bound || matches!(phase, Some("Succeeded" | "Failed")) => Treatment::Leave,
        Some("skip") => Treatment::Leave,
        Some("wait-completed") => Treatment::Await,
        _ if is_deleting(pod) => Treatment::Await,
        _ => Treatment::Evict,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_pods_that_can_live_elsewhere_are_evicted() {
        let owner = |kind| json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "1", "controller": true}]});
        let cases = [
            (json!({}), "Running", Treatment::Evict),
            (owner("ReplicaSet"), "Pending", Treatment::Evict),
            (owner("DaemonSet"), "Running", Treatment::Leave),
            (
                json!({"annotations": {MIRROR: "1"}}),
                "Running",
                Treatment::Leave,
            ),
            (
                json!({"labels": {DRAIN_LABEL: "skip"}}),
                "Running",
                Treatment::Leave,
            ),
            (
                json!({"labels": {DRAIN_LABEL: "wait-completed"}}),
                "Running",
                Treatment::Await,
            ),
            (
                json!({"labels": {DRAIN_LABEL: "wait-completed"}}),
                "Succeeded",
                Treatment::Leave,
            ),
            (
                json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
                "Running",
                Treatment::Await,
            ),
        ];
        for (metadata, phase, wanted) in cases {
            let pod = json!({"metadata": metadata, "status": {"phase": phase}});
            assert_eq!(
                treatment(&serde_json::from_value(pod.clone()).unwrap()),
                wanted,
                "{pod}"
            );
        }
    }
}
