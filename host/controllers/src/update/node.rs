//! A machine's Node: cordoned for an upgrade, and back in service after it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use keyway_api::NodeVersions;
use keyway_api::capi::Machine;
use keyway_engine::Fault;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::version::{describe, is_same_release};
use super::workload::{self, unreachable};
use crate::context::Context;
use crate::job::Run;
use crate::meta::annotation;
use crate::report::Report;
use crate::runtime::Key;

/// On a Node that Keyway has cordoned. No other is ever uncordoned.
const CORDONED: &str = "keyway.cluster.x-k8s.io/cordoned";
const READY_TIMEOUT: Duration = Duration::from_secs(600);
/// A distribution that brings its own runtime never reports the version that was asked for.
const RUNTIME_TIMEOUT: Duration = Duration::from_secs(45);
/// The API server may be restarting, which a watch would not outlive.
pub(super) const POLL: Duration = Duration::from_secs(2);

pub(super) struct NodeHandle {
    pub client: Client,
    pub name: String,
}

impl NodeHandle {
    pub async fn of(cx: &Context, machine: &Machine) -> Result<Self, Fault> {
        let key = Key::of(machine);
        // The status of a Machine that has just been moved comes a little later.
        let newest = cx.machines.peek(&key);
        let name = &newest.as_deref().unwrap_or(machine).status.node_ref.name;
        if name.is_empty() {
            return Err(Fault::new(
                "NodeNotFound",
                format!("Machine {key} has no Node"),
                "see the Machine's conditions",
            ));
        }
        Ok(Self {
            client: workload::client(cx, &key.sibling(&machine.spec.cluster_name)).await?,
            name: name.clone(),
        })
    }

    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    async fn get(&self) -> Result<Node, Fault> {
        self.nodes().get(&self.name).await.map_err(unreachable)
    }

    pub async fn cordon(&self) -> Result<(), Fault> {
        let node = self.get().await?;
        if node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true) {
            return Ok(());
        }
        self.mark(&node, json!(true), json!("")).await
    }

    pub async fn uncordon(&self) -> Result<(), Fault> {
        let node = self.get().await?;
        if annotation(&node, CORDONED).is_none() {
            return Ok(());
        }
        self.mark(&node, Value::Null, Value::Null).await
    }

    async fn mark(&self, seen: &Node, unschedulable: Value, mark: Value) -> Result<(), Fault> {
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": seen.metadata.resource_version, "annotations": {CORDONED: mark}},
            "spec": {"unschedulable": unschedulable},
        }));
        let nodes = self.nodes();
        let patched = nodes
            .patch(&self.name, &PatchParams::default(), &patch)
            .await;
        patched.map(drop).map_err(unreachable)
    }
}

pub(super) fn is_ready(node: &Node) -> bool {
    let conditions = node.status.iter().flat_map(|status| &status.conditions);
    conditions
        .flatten()
        .any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Waits until the Node is Ready with these versions, and uncordons it.
pub(crate) async fn return_to_service(
    cx: &Context,
    run: &Run,
    machine: &Machine,
    versions: &NodeVersions,
) -> Result<(), Fault> {
    let (handle, start) = (NodeHandle::of(cx, machine).await?, Instant::now());
    let wanted = describe(versions);
    let waiting = format!("waiting for Node {} to be Ready with {wanted}", handle.name);
    run.tell(cx, Report::pending("WaitingForNode", waiting));
    let attempt = async || {
        let node = handle.get().await?;
        let info = node.status.clone().and_then(|status| status.node_info);
        let info = info.unwrap_or_default();
        // Until kubelet has reported the new runtime, its Ready may be from before the restart.
        let is_fresh = info.container_runtime_version.contains(&versions.runtime)
            || start.elapsed() > RUNTIME_TIMEOUT;
        if is_fresh
            && is_ready(&node)
            && is_same_release(&info.kubelet_version, &versions.kubernetes)
        {
            return handle.uncordon().await;
        }
        let state = if is_ready(&node) {
            "Ready"
        } else {
            "not Ready"
        };
        Err(Fault::new(
            "NodeNotReady",
            format!(
                "Node {} should be Ready with {wanted}, and is {state} with kubelet {:?}",
                handle.name, info.kubelet_version
            ),
            "see `kubectl describe node` and the host's journal",
        ))
    };
    loop {
        match attempt().await {
            Err(_) if start.elapsed() < READY_TIMEOUT => run.until_stopped(sleep(POLL)).await?,
            result => return result,
        }
    }
}
