//! What a running node has been brought to, and the change to it that is under way.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shared::is_unset;

/// What a running node has been brought to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    /// The versions that were asked for.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub versions: NodeVersions,
    /// A fingerprint of the registry and proxy settings. If they hold a secret, it is keyed.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub settings: String,
    /// The change that the node has its turn for. It stays until it has succeeded.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub change: Option<NodeChange>,
}

/// The versions that can change in place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeVersions {
    /// The Machine's `version`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kubernetes: String,
    /// The KKMachine's `containerManager.version`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub runtime: String,
    /// The KKMachine's `containerManager.crictlVersion`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub crictl: String,
    /// The KKMachine's `containerManager.criDockerdVersion`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cri_dockerd: String,
}

/// A change to a running node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeChange {
    /// The Kubernetes version that an upgrade leads to. If not set, only settings change.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub upgrade_to: Option<String>,
    /// When the drain began.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub draining_since: Option<Time>,
    /// Set once the drain is over. From then on an upgrade cannot be withdrawn.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub begun: bool,
    /// Whether an attempt has failed. No other node starts a change meanwhile.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub failed: bool,
}
