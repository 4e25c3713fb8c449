//! etcd's own list of its members, from the peer port of a server.

use anyhow::{Context, Result, ensure};
use keyway_lab::Host;
use serde_json::Value;

const TLS: &str = "/var/lib/rancher/k3s/server/tls/etcd";

#[derive(Debug, PartialEq)]
pub struct Member<'a> {
    id: u64,
    pub host: &'a str,
    pub votes: bool,
}

/// What the first of the hosts that runs etcd says, in the order of the hosts.
pub fn members(hosts: &[Host]) -> Result<Vec<Member<'_>>> {
    let ask = |host: &Host| {
        host.sh(&format!(
            "cd {TLS}; curl -fsS -m 5 --http1.1 --cacert peer-ca.crt --cert peer-server-client.crt \
             --key peer-server-client.key https://{}:2380/members",
            host.address()
        ))
    };
    let answer = hosts.iter().find_map(|host| ask(host).ok());
    let listed: Vec<Value> = serde_json::from_str(&answer.context("no etcd answers")?)?;
    let member = |listed: &Value| {
        let is_at =
            |host: &&Host| listed["peerURLs"][0] == format!("https://{}:2380", host.address());
        Ok(Member {
            id: listed["id"].as_u64().context("a member has no id")?,
            host: hosts
                .iter()
                .find(is_at)
                .context("a member is on no host")?
                .name(),
            votes: listed["isLearner"] != true,
        })
    };
    let mut members = listed.iter().map(member).collect::<Result<Vec<_>>>()?;
    members.sort_by_key(|member| member.host);
    Ok(members)
}

/// Fails if etcd has too few or too many members, or one whose host has been reset.
/// Where no etcd answers just now, there is nothing to tell.
pub fn ensure_sound(hosts: &[Host], fewest_voters: usize, most: usize) -> Result<()> {
    let Ok(listed) = members(hosts) else {
        return Ok(());
    };
    let voters = listed.iter().filter(|member| member.votes).count();
    ensure!(
        voters >= fewest_voters && listed.len() <= most,
        "etcd has {listed:?}"
    );
    for host in hosts {
        if let Some(member) = listed.iter().find(|member| member.host == host.name())
            && host.sh("test -e /usr/local/bin/k3s || echo reset")? == "reset"
        {
            // The list may be older than the reset.
            let now = members(hosts).unwrap_or_default();
            ensure!(!now.contains(member), "{member:?} has outlived its machine");
        }
    }
    Ok(())
}
