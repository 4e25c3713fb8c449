//! A plugin in its place in a job, and the record of them all that stays on the machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use keyway_model::{Context, Facts, Progress, Request, Role};
use keyway_sandbox::{Plugin, Sandbox};
use keyway_ssh::{Command, Shell};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ledger::{self, Entry, Ledger};
use crate::script::{self, STATE};
use crate::{Fault, Grants, Pins, Step, Trust};

const PLUGIN_LIMIT_BYTES: usize = 64 << 20;

pub struct Member {
    pub record: MemberRecord,
    pub plugin: Arc<Plugin>,
    pub secrets: BTreeMap<String, SecretString>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MemberRecord {
    pub name: String,
    /// The name, numbered if a job uses the plugin more than once.
    pub label: String,
    pub role: Role,
    pub digest: String,
    pub settings: Value,
    pub grants: Grants,
}

/// All that a reset needs in order to call the plugins as they were called.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Installation {
    pub request: Request,
    /// In the order of their steps.
    pub members: Vec<MemberRecord>,
    /// Plugins that changed the machine for an earlier request, and are no longer asked for.
    pub retired: Vec<MemberRecord>,
    pub exports: BTreeMap<String, Value>,
    pub image_archives: Vec<String>,
    /// While an upgrade is under way: the last installation that was complete.
    pub upgrading_from: Option<Box<Self>>,
}

impl Member {
    pub fn step(&self) -> Step {
        Step::Plugin(self.record.role, self.record.label.clone())
    }
}

impl MemberRecord {
    pub fn has_begun(&self, ledger: &Ledger) -> bool {
        ledger.has(&Entry::Began {
            plugin: self.label.clone(),
        })
    }
}

impl Installation {
    /// The record in the ledger that `trust` allows. It is empty if there is none.
    pub fn trusted(ledger: &Ledger, trust: &Trust) -> Result<Self, Fault> {
        let mut records = ledger.installations();
        let record = match trust {
            Trust::Pins(pins) => {
                let pinned = records
                    .find(|record| keyway_sandbox::digest(record.as_bytes()) == pins.settings);
                Some(pinned.ok_or_else(|| untrusted("the list of plugins and settings"))?)
            }
            Trust::KnownPlugins | Trust::Ledger => records.next(),
            Trust::NoPlugins => None,
        };
        record.map_or_else(|| Ok(Self::default()), Self::parse)
    }

    /// This installation, with the plugins of an earlier one that a reset must still call.
    pub fn succeeding(&self, earlier: Self, ledger: &Ledger) -> Self {
        let mut retired = [earlier.members, earlier.retired].concat();
        retired.retain(|old| {
            old.has_begun(ledger) && self.members.iter().all(|new| new.label != old.label)
        });
        Self {
            retired,
            ..self.clone()
        }
    }

    /// The last installation that was complete.
    pub fn settled(self) -> Self {
        match self.upgrading_from {
            Some(earlier) => *earlier,
            None => self,
        }
    }

    pub fn ensure_settled(&self) -> Result<(), Fault> {
        if self.upgrading_from.is_none() {
            return Ok(());
        }
        Err(Fault::new(
            "UpgradeUnfinished",
            "an upgrade of this node was begun and not finished",
            "run the upgrade again",
        ))
    }

    pub fn parse(record: &str) -> Result<Self, Fault> {
        serde_json::from_str(record)
            .map_err(|_| ledger::damaged("its list of plugins cannot be read"))
    }

    /// The text for the ledger, and the digests for the claim.
    pub fn record(&self) -> (String, Pins) {
        let record = serde_json::json!(self).to_string();
        let pins = Pins {
            plugins: self
                .members
                .iter()
                .map(|member| (member.name.clone(), member.digest.clone()))
                .collect(),
            settings: keyway_sandbox::digest(record.as_bytes()),
        };
        (record, pins)
    }

    pub fn context(&self, member: &MemberRecord, facts: &Facts, progress: Progress) -> Context {
        Context {
            request: self.request.clone(),
            settings: member.settings.clone(),
            facts: facts.clone(),
            progress,
            round: 0,
            own_files: Vec::new(),
            lacks_repository: self
                .members
                .iter()
                .all(|other| other.role != Role::Repository),
            exports: self.exports.clone(),
            image_archives: self.image_archives.clone(),
        }
    }
}

pub fn untrusted(what: &str) -> Fault {
    Fault::new(
        "LedgerUntrusted",
        format!("{what} on the machine matches no digest in its claim"),
        "find out who changed the machine; if you trust it, clean it with `keyway host reset --claim`",
    )
}

/// Where a machine keeps its copy of a plugin.
pub fn kept_path(digest: &str) -> String {
    let hash: String = digest
        .trim_start_matches("sha256:")
        .chars()
        .filter(char::is_ascii_hexdigit)
        .collect();
    format!("{STATE}/plugins/{hash}.wasm")
}

/// The plugin with this digest: ours if we have it, else the machine's copy.
pub async fn recall(
    sandbox: &Sandbox,
    shell: &Shell,
    name: &str,
    digest: &str,
) -> Result<Arc<Plugin>, Fault> {
    if let Some(plugin) = sandbox.by_digest(digest).await {
        return Ok(plugin);
    }
    let path = kept_path(digest);
    let copy = shell
        .run(Command {
            max_output: PLUGIN_LIMIT_BYTES,
            ..script::program(["cat", &path])
        })
        .await?;
    if keyway_sandbox::digest(&copy.stdout) != digest {
        return Err(Fault::new(
            "PluginLost",
            format!(
                "plugin {name} ({digest}) installed this machine, but its copy at {path} is missing or altered"
            ),
            "put that plugin back at that path, or supply it to Keyway again",
        ));
    }
    Ok(sandbox.load(copy.stdout.into()).await?)
}

/// Refuses a plugin that the operator has not admitted.
pub fn ensure_admitted(front: &dyn crate::Front, name: &str, digest: &str) -> Result<(), Fault> {
    if front.admits(digest) {
        return Ok(());
    }
    Err(Fault::not_admitted(name, digest))
}
