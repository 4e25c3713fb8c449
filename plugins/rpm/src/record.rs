//! What this plugin has added to the machine.

use keyway_sdk::packages::RECORD;
use keyway_sdk::{Changes, Machine, Result};

use crate::database::KEY;

const ADDED: &str = "added";
const INSTALLING: &str = "installing";

#[derive(Default)]
pub struct Record {
    /// Packages and keys.
    pub added: Vec<String>,
    /// While an install is under way, the keys from before it. dnf imports keys unannounced.
    keys_before: Option<Vec<String>>,
}

impl Record {
    pub fn read(machine: &dyn Machine) -> Result<Option<Self>> {
        let [Some(text)] = machine.read([RECORD])? else {
            return Ok(None);
        };
        let list = |heading| {
            let line = text.lines().find_map(|line| line.strip_prefix(heading))?;
            Some(line.split_whitespace().map(Into::into).collect())
        };
        Ok(Some(Self {
            added: list(ADDED).unwrap_or_default(),
            keys_before: list(INSTALLING),
        }))
    }

    pub fn write(&self, out: &mut Changes) {
        let mut text = format!("{ADDED} {}\n", self.added.join(" "));
        if let Some(keys) = &self.keys_before {
            text.push_str(&format!("{INSTALLING} {}\n", keys.join(" ")));
        }
        out.write(RECORD, text);
    }

    /// Notes an install that is about to bring these packages.
    pub fn open(&mut self, coming: Vec<String>, installed: &[String]) {
        self.close(installed);
        self.add(coming.iter().filter(|name| !installed.contains(name)));
        self.keys_before = Some(
            installed
                .iter()
                .filter(|name| name.starts_with(KEY))
                .cloned()
                .collect(),
        );
    }

    /// Notes the keys that the last install has brought, however it ended.
    pub fn close(&mut self, installed: &[String]) {
        if let Some(before) = self.keys_before.take() {
            self.add(
                installed
                    .iter()
                    .filter(|name| name.starts_with(KEY) && !before.contains(name)),
            );
        }
    }

    fn add<'a>(&mut self, names: impl Iterator<Item = &'a String>) {
        for name in names {
            if !self.added.contains(name) {
                self.added.push(name.clone());
            }
        }
    }
}
