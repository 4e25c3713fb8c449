//! What k3s's controllers do between etcd's members and their Nodes.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::config::Config;
use crate::etcd;
use crate::http::{Service, items};

pub const NODES: &str = "/api/v1/nodes?labelSelector=node-role.kubernetes.io/etcd";
pub const ADDRESS: &str = "etcd.k3s.cattle.io/node-address";
const NAME: &str = "etcd.k3s.cattle.io/node-name";
const REMOVE: &str = "etcd.k3s.cattle.io/remove";
const REMOVED: &str = "etcd.k3s.cattle.io/removed-node-name";
const FINALIZER: &str = "wrangler.cattle.io/managed-etcd-controller";
const STATUS: &str = "/v3/maintenance/status";

/// Marks this server's own Node.
pub async fn describe(config: &Config, api: &Service, member: &str) -> Result<()> {
    let metadata = json!({
        "labels": {"node-role.kubernetes.io/control-plane": "true", "node-role.kubernetes.io/etcd": "true"},
        "annotations": {NAME: member, ADDRESS: config.required("node-ip")?},
        "finalizers": [FINALIZER],
    });
    let path = format!("/api/v1/nodes/{}", config.required("node-name")?);
    api.patch(&path, json!({"metadata": metadata}))
        .await
        .map(drop)
}

/// Runs for ever, and acts while this server's member leads.
pub async fn manage(api: &Service) -> Result<()> {
    let etcd = Service::at(etcd::LOCAL, None)?;
    loop {
        if let Err(error) = tend(api, &etcd).await {
            eprintln!("managing etcd's members: {error:#}");
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

async fn tend(api: &Service, etcd: &Service) -> Result<()> {
    let status = etcd.post(STATUS, json!({})).await?;
    if status["leader"] != status["header"]["member_id"] {
        return Ok(());
    }
    let members = etcd::list(etcd).await?;
    for learner in members.iter().filter(|member| member["isLearner"] == true) {
        // This fails until it has caught up.
        let promote = etcd.post("/v3/cluster/member/promote", json!({"ID": learner["ID"]}));
        promote.await.ok();
    }
    for node in items(&api.get(NODES).await?["items"]) {
        let (metadata, annotations) = (&node["metadata"], &node["metadata"]["annotations"]);
        let path = format!(
            "/api/v1/nodes/{}",
            metadata["name"].as_str().context("no name")?
        );
        let name = annotations[NAME].as_str();
        let member = members
            .iter()
            .find(|member| name.is_some() && member["name"].as_str() == name);
        let is_asked = annotations[REMOVE] == "true" && annotations[REMOVED].is_null();
        let patch = if metadata["deletionTimestamp"].is_string() {
            json!({"$deleteFromPrimitiveList/finalizers": [FINALIZER]})
        } else if is_asked && name.is_some() {
            json!({"annotations": {REMOVED: name, REMOVE: null, NAME: null, ADDRESS: null}})
        } else {
            report(api, &path, node, member).await?;
            continue;
        };
        if let Some(member) = member {
            eprintln!("removing the member {}", member["name"]);
            etcd.post("/v3/cluster/member/remove", json!({"ID": member["ID"]}))
                .await?;
        }
        api.patch(&path, json!({"metadata": patch})).await?;
    }
    Ok(())
}

async fn report(api: &Service, path: &str, node: &Value, member: Option<&Value>) -> Result<()> {
    let (status, reason) = match member {
        None => ("False", "NotAMember"),
        Some(member) if !answers(member).await => ("False", "Unhealthy"),
        Some(member) if member["isLearner"] == true => ("False", "MemberIsLearner"),
        Some(_) => ("True", "MemberNotLearner"),
    };
    let is_so = |known: &Value| known["type"] == "EtcdIsVoter" && known["reason"] == reason;
    if !items(&node["status"]["conditions"]).iter().any(is_so) {
        let condition = json!({"type": "EtcdIsVoter", "status": status, "reason": reason});
        let patch = json!({"status": {"conditions": [condition]}});
        api.patch(&format!("{path}/status"), patch).await?;
    }
    Ok(())
}

async fn answers(member: &Value) -> bool {
    match Service::at(member["clientURLs"][0].as_str().unwrap_or_default(), None) {
        Ok(etcd) => etcd.post(STATUS, json!({})).await.is_ok(),
        Err(_) => false,
    }
}
