//! What the operator says about plugins.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::rules;
use crate::shared::{PLUGIN_NAME, SHA256, free_form, is_unset};

/// The source, settings and grants of one plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rules::ONE_PLUGIN_SOURCE]))]
pub struct PluginEntry {
    /// The name that other fields know the plugin by.
    #[schemars(length(min = 1), regex(pattern = PLUGIN_NAME))]
    pub name: String,
    /// A ConfigMap in this namespace, with `plugin.wasm` or `plugin.wasm.gz` in its `binaryData`.
    /// With neither this nor `oci`, the name means what it does without this entry.
    #[schemars(length(max = 253))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub config_map: String,
    /// An OCI artifact that holds the plugin.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub oci: Option<OciSource>,
    /// The SHA-256 that the plugin must have.
    #[schemars(regex(pattern = SHA256))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub digest: String,
    /// The plugin's settings, checked against its own schema.
    #[schemars(schema_with = "free_form")]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub settings: Value,
    /// Bounds on what the plugin may do. Each field replaces what the plugin declares.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub grants: Grants,
    /// A Secret whose keys become this plugin's secrets.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub secret: String,
}

impl PluginEntry {
    /// Whether the entry says where its plugin is, and not only how to run it.
    pub fn has_source(&self) -> bool {
        !self.config_map.is_empty() || self.oci.is_some()
    }
}

/// A plugin in an OCI registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciSource {
    /// Such as `registry.example/plugins/chrony:1.0`.
    #[schemars(length(min = 1))]
    pub reference: String,
    /// A Secret with `.dockerconfigjson`, or with `username` and `password`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub pull_secret: String,
    /// Whether the registry speaks plain HTTP.
    #[serde(rename = "plainHTTP", default, skip_serializing_if = "is_unset")]
    pub plain_http: bool,
}

/// Bounds on what a plugin may do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grants {
    /// Programs for queries, each with its leading arguments.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub query: Option<Vec<String>>,
    /// Programs for changes, each with its leading arguments.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub run: Option<Vec<String>>,
    /// Environment variables that commands may set.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub env: Option<Vec<String>>,
    /// Files and folders to read.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub read: Option<Vec<String>>,
    /// Files and folders to change.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub write: Option<Vec<String>>,
    /// systemd units to control.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub units: Option<Vec<String>>,
    /// Host names that downloads may come from.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub sites: Option<Vec<String>>,
    /// The names of the secrets that it may read.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub secrets: Option<Vec<String>>,
    /// Whether it may run a shell.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub shell: Option<bool>,
}

/// One use of a plugin whose role is `step`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The plugin's name.
    #[schemars(length(min = 1), regex(pattern = PLUGIN_NAME))]
    pub plugin: String,
    /// Its settings. If not set, those in the KKCluster's entry for it.
    #[schemars(schema_with = "free_form")]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub settings: Value,
}

/// What a plugin name means for a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginStatus {
    /// The name.
    pub name: String,
    /// Where the plugin comes from.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub source: String,
    /// Its SHA-256.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub digest: String,
    /// The version that it states.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub version: String,
    /// The role that it states.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub role: String,
    /// Why it cannot be used.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub error: String,
}
