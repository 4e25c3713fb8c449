//! This server's etcd member, which joins as a learner.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::config::Config;
use crate::http::{Service, items, until};
use crate::pki::Files;
use crate::programs::Programs;
use crate::{join, members, write};

/// Unlike k3s's, the client port has no TLS.
pub const LOCAL: &str = "http://127.0.0.1:2379";
const FOLDER: &str = "server/db/etcd";
const TOMBSTONE: &str = "server/db/etcd/tombstone";

pub fn has_data(config: &Config) -> bool {
    let exists = |path: &str| fs::exists(config.data(path)).unwrap_or_default();
    exists(&format!("{FOLDER}/member/wal")) && !exists(TOMBSTONE)
}

/// Starts the member, waits until it votes, and gives its name.
pub async fn start(config: &Config, programs: &Programs, files: &Files) -> Result<String> {
    let (folder, address) = (config.data(FOLDER), config.required("node-ip")?);
    // As in k3s, a removed server that starts again is a new one, or even founds a new cluster.
    if fs::exists(config.data(TOMBSTONE))? {
        fs::remove_dir_all(&folder)?;
    }
    let name_file = format!("{folder}/name");
    if !fs::exists(&name_file)? {
        let node = config.required("node-name")?;
        write(&name_file, format!("{node}-{:08x}", rand::random::<u32>()))?;
    }
    let name = fs::read_to_string(name_file)?;
    let peer = format!("https://{address}:2380");
    let (state, cluster) = if config.get("server").is_some() && !has_data(config) {
        let add = async || add_learner(config, &name, &peer).await;
        ("existing", until("etcd to take a learner", add).await)
    } else {
        ("new", format!("{name}={peer}"))
    };

    let tls = config.data("server/tls/etcd");
    let [certificate, key] = files.issue("etcd/peer-ca", ["etcd-peer", "k3s"], &[address])?;
    let certificate = write(&format!("{tls}/peer-server-client.crt"), certificate)?;
    let key = write(&format!("{tls}/peer-server-client.key"), key)?;
    let flags = [
        format!("--name={name}"),
        format!("--data-dir={folder}"),
        format!("--initial-cluster={cluster}"),
        format!("--initial-cluster-state={state}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--listen-peer-urls={peer}"),
        format!("--advertise-client-urls=http://{address}:2379"),
        format!("--listen-client-urls=http://{address}:2379,{LOCAL}"),
        format!("--peer-cert-file={certificate}"),
        format!("--peer-key-file={key}"),
        format!("--peer-trusted-ca-file={tls}/peer-ca.crt"),
    ];
    let fixed = [
        "--peer-client-cert-auth",
        "--heartbeat-interval=500",
        "--election-timeout=5000",
        "--log-level=warn",
        "--unsafe-no-fsync",
    ];
    let flags = flags.into_iter().chain(fixed.map(String::from));
    programs.start("etcd", flags.chain(config.flags("etcd-arg")))?;
    let etcd = Service::at(LOCAL, None)?;
    // A learner refuses to list the members.
    until("etcd to vote", async || list(&etcd).await).await;
    Ok(name)
}

/// Gives the new `--initial-cluster`.
async fn add_learner(config: &Config, name: &str, peer: &str) -> Result<String> {
    let nodes = join::endpoint(config)?.get(members::NODES).await?;
    for node in items(&nodes["items"]) {
        let Some(address) = node["metadata"]["annotations"][members::ADDRESS].as_str() else {
            continue;
        };
        let etcd = Service::at(&format!("http://{address}:2379"), None)?;
        let Ok(mut members) = list(&etcd).await else {
            continue;
        };
        let is_here = |member: &&Value| member["peerURLs"][0] == peer;
        match members.iter().find(is_here) {
            Some(old) => ensure!(old["name"].is_null(), "{} has this address", old["name"]),
            None => {
                let learner = json!({"peerURLs": [peer], "isLearner": true});
                let mut added = etcd.post("/v3/cluster/member/add", learner).await?;
                members.push(added["member"].take());
            }
        }
        let entry = |member: &Value| {
            let url = member["peerURLs"][0].as_str().context("no peer address")?;
            Ok(format!("{}={url}", member["name"].as_str().unwrap_or(name)))
        };
        let entries: Result<Vec<String>> = members.iter().map(entry).collect();
        return Ok(entries?.join(","));
    }
    bail!("no member answers")
}

pub async fn list(etcd: &Service) -> Result<Vec<Value>> {
    let answer = etcd.post("/v3/cluster/member/list", json!({"linearizable": true}));
    Ok(items(&answer.await?["members"]).to_vec())
}

/// Leaves k3s's mark of a member that the cluster has removed.
pub fn mark_if_removed(config: &Config, programs: &Programs) -> Result<()> {
    if programs
        .output("etcd")
        .contains("permanently removed from the cluster")
    {
        write(&config.data(TOMBSTONE), "")?;
    }
    Ok(())
}
