//! What the engine is asked to do with one machine.

use std::collections::BTreeMap;

use keyway_artifacts::Sources;
use keyway_model::{Artifact, Capabilities, Request};
use keyway_ssh::Target;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A machine to make a node of, or a node to adopt or change.
#[derive(Clone)]
pub struct Job {
    pub target: Target,
    pub claim: Claim,
    pub request: Request,
    pub sources: Sources,
    pub lineup: Lineup,
    /// OCI image archives for the runtime to import, by architecture.
    pub image_archives: BTreeMap<String, Vec<Artifact>>,
    /// What an earlier run for this claim gave to [`Front::pinned`](crate::Front::pinned).
    pub pins: Option<Pins>,
    /// Whether [`Front::bootstrap_starting`](crate::Front::bootstrap_starting) was ever called for this claim.
    pub bootstrap_started: bool,
    /// Whether the plugins' steps run again on a machine whose bootstrap data has run.
    pub revisit_node: bool,
}

/// A machine to return to the state that it had before.
#[derive(Clone)]
pub struct ResetJob {
    /// The host's name, for messages.
    pub host: String,
    pub target: Target,
    pub claim: Claim,
    pub trust: Trust,
    /// Whether the cache of artifacts goes too.
    pub purge: bool,
}

/// Who holds a machine. It is repeated in the machine's ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub holder: String,
    /// Without one, the holder's name alone decides.
    pub token: Option<String>,
}

impl Claim {
    /// A fresh random token.
    pub fn new_token() -> String {
        hex::encode(rand::random::<[u8; 16]>())
    }

    /// Whether a ledger that records `other` belongs to this claim.
    pub(crate) fn owns(&self, other: &Self) -> bool {
        match &self.token {
            Some(_) => self.token == other.token,
            None => self.holder == other.holder,
        }
    }
}

/// The digests of the plugins and settings that install a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pins {
    /// By plugin name.
    pub plugins: BTreeMap<String, String>,
    pub settings: String,
}

/// How far a reset believes the plugins and settings that it finds on the machine.
#[derive(Clone, Debug)]
pub enum Trust {
    /// They must match these digests.
    Pins(Pins),
    /// The claim has no digests: only plugins that Keyway already knows are run.
    KnownPlugins,
    /// There is nothing to compare with, as on the command line.
    Ledger,
    /// No plugin is run, and only the ledger is undone: the way past a plugin whose reset is broken.
    NoPlugins,
}

/// The plugins of a job, by name.
#[derive(Clone, Default)]
pub struct Lineup {
    pub os: String,
    /// Without one, the plugin that claims the machine's os-release.
    pub repository: Option<String>,
    pub runtime: String,
    pub distribution: String,
    pub steps: Vec<ExtraStep>,
    /// What the operator has set for a plugin, by its name.
    pub options: BTreeMap<String, PluginOptions>,
    /// Secrets for any plugin that declares them and is not denied them.
    pub secrets: BTreeMap<String, SecretString>,
}

impl Lineup {
    /// The secrets that a plugin may ask for.
    pub(crate) fn secrets_for(&self, plugin: &str) -> BTreeMap<String, SecretString> {
        let own = self.options.get(plugin).map(|options| &options.secrets);
        let all = self.secrets.iter().chain(own.into_iter().flatten());
        all.map(|(name, secret)| (name.clone(), secret.clone()))
            .collect()
    }
}

/// One use of a plugin whose role is `step`.
#[derive(Clone, Debug)]
pub struct ExtraStep {
    pub plugin: String,
    /// Null stands for the settings in the plugin's options.
    pub settings: Value,
}

/// What the operator has set for one plugin.
#[derive(Clone, Default)]
pub struct PluginOptions {
    pub settings: Value,
    pub grants: Grants,
    /// Secrets for this plugin alone.
    pub secrets: BTreeMap<String, SecretString>,
}

/// The operator's bounds on a plugin's [`Capabilities`]. An absent field leaves them as declared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    pub query: Option<Vec<String>>,
    pub run: Option<Vec<String>>,
    pub env: Option<Vec<String>>,
    pub read: Option<Vec<String>>,
    pub write: Option<Vec<String>>,
    pub units: Option<Vec<String>>,
    pub sites: Option<Vec<String>>,
    pub secrets: Option<Vec<String>>,
    pub shell: Option<bool>,
}

impl Grants {
    /// What the operator allows of a plugin that declares `declared`.
    pub(crate) fn over(&self, declared: &Capabilities) -> Capabilities {
        Capabilities {
            query: self.query.as_ref().unwrap_or(&declared.query).clone(),
            run: self.run.as_ref().unwrap_or(&declared.run).clone(),
            env: self.env.as_ref().unwrap_or(&declared.env).clone(),
            read: self.read.as_ref().unwrap_or(&declared.read).clone(),
            write: self.write.as_ref().unwrap_or(&declared.write).clone(),
            units: self.units.as_ref().unwrap_or(&declared.units).clone(),
            sites: self.sites.as_ref().unwrap_or(&declared.sites).clone(),
            secrets: self.secrets.as_ref().unwrap_or(&declared.secrets).clone(),
            shell: self.shell.unwrap_or(declared.shell),
        }
    }
}
