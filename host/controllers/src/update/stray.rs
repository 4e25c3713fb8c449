//! The Node that a dirty host registers again when it comes back, before its reset.
//!
//! Its Machine has gone, so Cluster API never deletes it, and it keeps the host from joining anew.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use keyway_api::ClaimState;
use keyway_engine::Fault;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use tokio::time::{sleep, timeout};

use super::node::POLL;
use super::workload::{self, unreachable};
use crate::context::Context;
use crate::host::node_name;
use crate::job::Run;
use crate::meta::is_deleting;
use crate::runtime::{Group, Key};

/// A cluster that does not answer must not keep a clean host from its pool.
const PATIENCE: Duration = Duration::from_secs(60);

/// Deletes the Node `name` from the cluster that a host has just been cleaned of.
pub(crate) async fn delete(
    cx: &Context,
    run: &Run,
    cluster: &str,
    name: &str,
) -> Result<(), Fault> {
    let cluster = run.host.sibling(cluster);
    let mut cause = String::from("the workload cluster does not answer");
    let keep_trying = async {
        while is_stray(cx, &cluster, name) {
            match try_once(cx, &cluster, name).await {
                Ok(()) => break,
                Err(fault) => cause = fault.cause,
            }
            sleep(POLL).await;
        }
    };
    let ended = run.until_stopped(timeout(PATIENCE, keep_trying)).await?;
    if ended.is_err() {
        tracing::warn!("if cluster {cluster} still has the Node {name}, delete it: {cause}");
    }
    Ok(())
}

/// Whether the cluster lives on, with no other host that has taken over the name.
fn is_stray(cx: &Context, cluster: &Key, name: &str) -> bool {
    let lives_on = (cx.clusters.peek(cluster)).is_some_and(|cluster| !is_deleting(&*cluster));
    let hosts = cx.hosts.peek_group(&Group::All.beside(cluster));
    let has_namesake = hosts.iter().any(|host| {
        let claim = host.spec.claim.as_ref();
        claim.is_some_and(|claim| {
            claim.state == ClaimState::Claimed && claim.cluster == cluster.name
        }) && node_name(host) == name
    });
    lives_on && !has_namesake
}

async fn try_once(cx: &Context, cluster: &Key, name: &str) -> Result<(), Fault> {
    let nodes: Api<Node> = Api::all(workload::client(cx, cluster).await?);
    let id = keyway_jobs::provider_id(&cluster.name, name);
    let is_ours =
        |node: &Node| (node.spec.iter()).any(|spec| spec.provider_id.as_ref() == Some(&id));
    let Some(node) = nodes
        .get_opt(name)
        .await
        .map_err(unreachable)?
        .filter(is_ours)
    else {
        return Ok(());
    };
    let same = DeleteParams::default().preconditions(Preconditions {
        uid: node.uid(),
        resource_version: None,
    });
    nodes.delete(name, &same).await.map_err(unreachable)?;
    tracing::info!("deleted the Node {name}, which the host had left in cluster {cluster}");
    Ok(())
}
