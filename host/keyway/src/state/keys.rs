//! First-seen host keys, a file for each, so that runs need no lock.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use keyway_api::{Auth, KKHostSpec};
use keyway_engine::Fault;
use keyway_jobs::hops;

use super::{unusable, write_once};

/// The keys in a state folder, by `address:port`.
#[derive(Clone)]
pub struct SeenKeys(pub(super) PathBuf);

impl SeenKeys {
    /// The keys of a host and its bastion: from here, else from the KKHost.
    pub fn of(&self, spec: &KKHostSpec, shared: &Auth) -> Result<BTreeMap<String, String>, Fault> {
        let mut keys = spec.seen_keys.clone();
        for name in hops(&spec.host, shared) {
            keys.extend(self.get(&name)?.map(|key| (name, key)));
        }
        Ok(keys)
    }

    fn get(&self, name: &str) -> Result<Option<String>, Fault> {
        match fs::read_to_string(self.0.join(name)) {
            Ok(key) => Ok(Some(key.trim().to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unusable(&self.0, &error)),
        }
    }

    /// Keeps a key, and fails if another run has just kept a different one.
    pub fn add(&self, name: &str, key: &str) -> io::Result<()> {
        if write_once(&self.0, name, key)? == key.trim() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "another key of {name} was seen first"
        )))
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
