//! What the two providers report. All of it can be worked out again.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_unset;

/// How far a K3sConfig is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct K3sConfigStatus {
    /// `Ready` and `Paused`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// What Cluster API waits for.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub initialization: DataInitialization,
    /// The Secret that holds the cloud-config.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub data_secret_name: String,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub observed_generation: i64,
}

/// What Cluster API waits for from a K3sConfig.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DataInitialization {
    /// Whether the cloud-config has been written.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub data_secret_created: bool,
}

/// The state of a control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct K3sControlPlaneStatus {
    /// `Available`, `Settled`, `RollingOut`, `ScalingUp`, `ScalingDown`, `Remediating`, `Deleting`
    /// and `Paused`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// What Cluster API waits for.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub initialization: ServerInitialization,
    /// The labels of its Machines.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub selector: String,
    /// How many Machines it has.
    #[serde(default)]
    pub replicas: i32,
    /// How many of them are `Ready`.
    #[serde(default)]
    pub ready_replicas: i32,
    /// How many of them are `Available`.
    #[serde(default)]
    pub available_replicas: i32,
    /// How many of them are `UpToDate`.
    #[serde(default)]
    pub up_to_date_replicas: i32,
    /// The lowest version among them.
    #[serde(default)]
    pub version: Option<String>,
    /// Their versions, lowest first.
    #[serde(default)]
    pub versions: Vec<VersionCount>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub observed_generation: i64,
}

/// What Cluster API waits for from a control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerInitialization {
    /// Whether an API server has ever answered.
    #[serde(default)]
    pub control_plane_initialized: bool,
}

/// The Machines of one version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionCount {
    /// The version.
    pub version: String,
    /// How many Machines have it.
    pub replicas: i32,
}
