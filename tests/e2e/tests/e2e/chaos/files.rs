//! The files that Keyway places: each is absent or whole, at every moment.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use keyway_lab::Host;
use serde_json::Value;

/// The size of each, which is cheap enough to check after every fault.
pub struct Files {
    paths: String,
    /// Lines of `stat`.
    whole: HashSet<String>,
}

impl Files {
    /// Learns them from hosts that were left in peace.
    pub fn learn(hosts: &[Host]) -> Result<Self> {
        let paths = Vec::from_iter(intended(&hosts[0])?.into_keys()).join(" ");
        ensure!(paths.contains("/kubelet "), "the ledger names only {paths}");
        let mut whole = HashSet::new();
        for host in hosts {
            whole.extend(sizes(host, &paths)?.lines().map(String::from));
        }
        Ok(Self { paths, whole })
    }

    pub fn assert_sizes(&self, host: &Host) -> Result<()> {
        for line in sizes(host, &self.paths)?.lines() {
            ensure!(
                self.whole.contains(line),
                "{} has a file of the wrong size: {line}",
                host.name()
            );
        }
        Ok(())
    }
}

fn sizes(host: &Host, paths: &str) -> Result<String> {
    host.sh(&format!("stat -c '%s %n' {paths} 2>/dev/null || true"))
}

/// Compares each file with the hash that Keyway wrote down before it sent the file.
pub fn assert_hashes(host: &Host) -> Result<()> {
    let intended = intended(host)?;
    let paths = Vec::from_iter(intended.keys().cloned()).join(" ");
    let found = host.sh(&format!("sha256sum /dev/null {paths} 2>/dev/null || true"))?;
    for (hash, path) in found
        .lines()
        .skip(1)
        .filter_map(|line| line.split_once("  "))
    {
        ensure!(
            intended[path] == hash,
            "{path} on {} is broken",
            host.name()
        );
    }
    Ok(())
}

/// The hash of each new file in the ledger.
fn intended(host: &Host) -> Result<BTreeMap<String, String>> {
    let ledger = host.sh("cat /var/lib/keyway/ledger.jsonl || true")?;
    // A full disk may have cut a line short.
    let entries = ledger
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let new_file = |entry: Value| {
        let hash = entry["after"].as_str()?.strip_prefix("file:")?;
        (entry["before"] == "absent").then_some((entry["path"].as_str()?.into(), hash.into()))
    };
    Ok(entries.filter_map(new_file).collect())
}
