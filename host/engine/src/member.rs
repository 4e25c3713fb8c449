//! A plugin in its place in a job, and the record of them all that stays on the machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use keyway_model::{Context, Facts, Progress, Request, Role};
use keyway_sandbox::{Plugin, Sandbox};
use keyway_ssh::{Command, Shell};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::script::{self, STATE};
use crate::{Fault, Grants, Pins, Step, ledger};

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
    pub exports: BTreeMap<String, Value>,
    pub image_archives: Vec<String>,
}

impl Member {
    pub fn step(&self) -> Step {
        Step::Plugin(self.record.role, self.record.label.clone())
    }
}

impl Installation {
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
            lacks_repository: self
                .members
                .iter()
                .all(|other| other.role != Role::Repository),
            exports: self.exports.clone(),
            image_archives: self.image_archives.clone(),
        }
    }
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
    Err(Fault::new(
        "PluginNotAdmitted",
        format!("plugin {name} has digest {digest}, which is not among the admitted ones"),
        "if you trust it, start the controller with --allowed-plugin-digest for it",
    ))
}
