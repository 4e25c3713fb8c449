//! KKInstance: the record of one machine's progress.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shared::is_unset;

/// The host that the record is about.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "KKInstance",
    shortname = "kki",
    status = "KKInstanceStatus",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    derive = "PartialEq",
    doc = "A KKInstance records one machine's progress, with a condition for each step. The controller writes all of it.",
    printcolumn(name = "Hostname", type_ = "string", json_path = ".spec.name"),
    printcolumn(name = "Address", type_ = "string", json_path = ".spec.address"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.instanceState"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct KKInstanceSpec {
    /// The host's name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub name: String,
    /// The address that SSH connects to.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub address: String,
    /// The node's address within the cluster.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub internal_address: String,
    /// The host's roles.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub roles: Vec<String>,
}

/// How far the machine has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KKInstanceStatus {
    /// The machine's state in one word.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub instance_state: Option<InstanceState>,
    /// The object's conditions.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub conditions: Vec<Condition>,
}

/// A machine's state in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InstanceState {
    #[default]
    Pending,
    Bootstrapping,
    Running,
    Failed,
    Cleaning,
    Cleaned,
}
