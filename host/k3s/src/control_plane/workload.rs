//! The workload cluster: what its Nodes say of the servers, and the one thing that we ask of it.

use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use keyway_api::meta::{self, is_deleting};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::facts::{Member, Node};
use crate::api::Datastore;
use crate::capi::{MACHINE_LABEL, Machine};
use crate::condition::Why;

/// No kubelet may give itself this label, so an agent cannot pose as a server.
const SERVER_LABEL: &str = "node-role.kubernetes.io/control-plane";
const MEMBER_NAME: &str = "etcd.k3s.cattle.io/node-name";
const REMOVE: &str = "etcd.k3s.cattle.io/remove";
const REMOVED_NAME: &str = "etcd.k3s.cattle.io/removed-node-name";
const IS_VOTER: &str = "EtcdIsVoter";
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Workload(Api<core::Node>);

impl Workload {
    pub fn new(client: Client) -> Self {
        Self(Api::all(client))
    }

    /// The read goes through the datastore, so an answer also shows that it has a quorum.
    pub async fn servers(
        &self,
        machines: &[Machine],
        datastore: Datastore,
    ) -> Result<Vec<Node>, Why> {
        let nodes = ask(self.0.list(&ListParams::default().labels(SERVER_LABEL))).await?;
        Ok(nodes
            .iter()
            .map(|node| read(node, machines, datastore))
            .collect())
    }

    /// Asks k3s to take a Node's member out of etcd. Any server can, so the Node may be dead.
    pub async fn remove_member(&self, node: &str) -> Result<(), Why> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {REMOVE: "true"}}}));
        ask(self.0.patch(node, &PatchParams::default(), &patch))
            .await
            .map(drop)
    }
}

async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Why> {
    let cause = match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => status.message,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer in time".into(),
    };
    let message = format!(
        "the cluster's endpoint does not serve us ({cause}): check the servers, and what is in front of them"
    );
    Err(Why::new("Unreachable", message))
}

fn read(node: &core::Node, machines: &[Machine], datastore: Datastore) -> Node {
    let name = node.name_any();
    let status = |type_: &str| {
        let conditions = node.status.as_ref()?.conditions.as_ref()?;
        let found = conditions
            .iter()
            .find(|condition| condition.type_ == type_)?;
        Some(found.status.as_str())
    };
    let annotation = |name| meta::annotation(node, name);
    let member = match (datastore, annotation(MEMBER_NAME), annotation(REMOVED_NAME)) {
        (Datastore::External, ..) => Member::Out,
        (Datastore::Sqlite, ..) => Member::In,
        (_, None, None) => Member::Unnamed,
        // A server that joins again does so under a new name.
        (_, now, Some(removed)) if now.is_none_or(|now| now == removed) => Member::Out,
        _ if annotation(REMOVE) == Some("true") || is_deleting(node) => Member::Leaving,
        _ => Member::In,
    };
    // Ready stays false until there is a network plugin, which no step of ours waits for.
    let reports = matches!(status("Ready"), Some("True" | "False"));
    let votes = member != Member::Out && status(IS_VOTER) == Some("True");
    let provider_id = node
        .spec
        .as_ref()
        .and_then(|spec| spec.provider_id.as_ref());
    let machine = machines
        .iter()
        .find(|machine| match &machine.status.node_ref {
            Some(reference) => reference.name == name,
            None => {
                node.labels().get(MACHINE_LABEL) == Some(&machine.name_any())
                    || provider_id == Some(&machine.spec.provider_id)
            }
        });
    Node {
        machine: machine.map(ResourceExt::name_any),
        name,
        alive: status("Ready") != Some("Unknown"),
        healthy: reports && (votes || datastore != Datastore::Etcd),
        member,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value};

    use super::*;

    fn node(annotations: &Value, ready: &str, voter: &str) -> Node {
        let node = json!({
            "metadata": {"name": "n", "labels": {MACHINE_LABEL: "m"}, "annotations": annotations},
            "status": {"conditions": [{"type": "Ready", "status": ready}, {"type": IS_VOTER, "status": voter}]},
        });
        let machines =
            ["other", "m"].map(|name| from_value(json!({"metadata": {"name": name}})).unwrap());
        read(&from_value(node).unwrap(), &machines, Datastore::Etcd)
    }

    #[test]
    fn a_member_is_out_only_once_k3s_says_so_of_its_present_name() {
        for (annotations, member) in [
            (json!({}), Member::Unnamed),
            (json!({MEMBER_NAME: "a"}), Member::In),
            (json!({MEMBER_NAME: "a", REMOVE: "true"}), Member::Leaving),
            (json!({REMOVE: "true", REMOVED_NAME: "a"}), Member::Out),
            (json!({REMOVED_NAME: "a"}), Member::Out),
            (
                json!({MEMBER_NAME: "a", REMOVE: "true", REMOVED_NAME: "a"}),
                Member::Out,
            ),
            (
                json!({MEMBER_NAME: "b", REMOVE: "true", REMOVED_NAME: "a"}),
                Member::Leaving,
            ),
            (json!({MEMBER_NAME: "b", REMOVE: "false"}), Member::In),
        ] {
            assert_eq!(
                node(&annotations, "True", "True").member,
                member,
                "{annotations}"
            );
        }
    }

    #[test]
    fn a_server_is_healthy_if_it_reports_and_votes() {
        let named = json!({MEMBER_NAME: "a"});
        assert!(node(&named, "False", "True").healthy);
        assert!(!node(&named, "Unknown", "True").healthy);
        assert!(!node(&named, "True", "False").healthy);
    }

    #[test]
    fn a_node_with_no_provider_id_is_matched_by_its_label() {
        assert_eq!(node(&json!({}), "True", "True").machine.unwrap(), "m");
    }
}
