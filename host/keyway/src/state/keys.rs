//! First-seen host keys, a file for each, so that runs need no lock.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use async_trait::async_trait;
use keyway_api::KKHostSpec;
use keyway_engine::Fault;
use keyway_jobs::{hops, seen_key_name};
use keyway_ssh::KeyRecorder;

use super::{unusable, write_once};
use crate::inventory::Inventory;

/// The keys in a state folder, by `address:port`.
#[derive(Clone)]
pub struct SeenKeys(pub(super) PathBuf);

impl SeenKeys {
    /// A host's spec with its own and its bastion's keys: from here, else from the KKHost.
    pub fn host(&self, name: &str, inventory: &Inventory) -> Result<KKHostSpec, Fault> {
        let mut spec = inventory.host(name)?.clone();
        for hop in hops(&spec.host, inventory.shared_auth()) {
            spec.seen_keys.extend(self.get(&hop)?.map(|key| (hop, key)));
        }
        Ok(spec)
    }

    fn get(&self, name: &str) -> Result<Option<String>, Fault> {
        match fs::read_to_string(self.0.join(name)) {
            Ok(key) => Ok(Some(key.trim().to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unusable(&self.0, &error)),
        }
    }

    /// Keeps a key, and fails if another run has just kept a different one.
    fn add(&self, name: &str, key: &str) -> io::Result<()> {
        if write_once(&self.0, name, key)? == key.trim() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "another key of {name} was seen first"
        )))
    }
}

#[async_trait]
impl KeyRecorder for SeenKeys {
    async fn record(&self, address: &str, port: u16, key: &str) -> Result<(), String> {
        let (keys, name, key) = (self.clone(), seen_key_name(address, port), key.to_owned());
        let recorded = tokio::task::spawn_blocking(move || keys.add(&name, &key)).await;
        recorded
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_runs_that_race_with_different_keys_only_one_is_believed() {
        let folder = tempfile::tempdir().unwrap();
        let keys = SeenKeys(folder.path().to_owned());
        let believed: Vec<String> = std::thread::scope(|scope| {
            let run = |n| {
                let (keys, key) = (&keys, format!("ssh-ed25519 {n}"));
                scope.spawn(move || keys.add("a:22", &key).ok().map(|()| key))
            };
            let runs: Vec<_> = (0..8).map(run).collect();
            runs.into_iter()
                .filter_map(|run| run.join().unwrap())
                .collect()
        });
        assert_eq!(believed, [keys.get("a:22").unwrap().unwrap()]);
    }
}
