//! K3sConfig and its template: the bootstrap data of one machine.

use keyway_api::{Sensitive, TemplateMetadata, free_form};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    AgentConfiguration, Datastore, K3sConfigStatus, ServerConfiguration, VERSION, is_unset,
};

/// What a machine is given.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "bootstrap.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "K3sConfig",
    shortname = "k3sc",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    doc = "A K3sConfig becomes the cloud-config that makes one machine a k3s server or agent.",
    status = "K3sConfigStatus",
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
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
#[schemars(extend("default" = {}))]
#[serde(rename_all = "camelCase")]
pub struct K3sConfigSpec {
    /// More files to write.
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub files: Vec<File>,
    /// Shell commands that run before k3s starts.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub pre_k3s_commands: Vec<String>,
    /// Shell commands that run once k3s has started.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub post_k3s_commands: Vec<String>,
    /// The release of k3s. If not set, the Machine's version. A control plane ignores it.
    #[schemars(length(max = 64), regex(pattern = VERSION))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub version: String,
    /// How to join, if not at the Cluster's endpoint with the token that the provider makes.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cluster: Join,
    /// The settings for a Machine of the control plane.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub server_configuration: ServerConfiguration,
    /// The settings for any other Machine.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub agent_configuration: AgentConfiguration,
    /// Any other keys of k3s's `config.yaml`. A list adds to what the fields give, and any other
    /// value replaces it.
    #[schemars(schema_with = "free_form")]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub extra_config: Map<String, Value>,
}

impl K3sConfigSpec {
    /// Where a server with these settings keeps the cluster's data.
    pub fn datastore(&self) -> Datastore {
        self.server_configuration.database.datastore()
    }
}

/// How to join a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    /// `token`. Everyone who can read this object can then join: prefer the Secret `<cluster>-token`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub token: Sensitive,
    /// `token-file`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub token_file: String,
    /// `server`, as a URL. The first server ignores it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub server: String,
}

/// A file on a machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.contentFrom) || self.?content.orValue('') == ''",
    "message": "must not have both content and contentFrom",
}]))]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// Its absolute path.
    #[schemars(length(max = 512), regex(pattern = "^/"))]
    pub path: String,
    /// `user` or `user:group`. If not set, root.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub owner: String,
    /// Its mode in octal. If not set, `0644`.
    #[schemars(regex(pattern = "^(0?[0-7]{3,4})?$"))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub permissions: String,
    /// How the content is encoded.
    #[schemars(extend("enum" = ["", "base64", "gzip", "gzip+base64"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub encoding: String,
    /// Whether the content is added to what is there.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub append: bool,
    /// The content.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub content: Sensitive,
    /// The content, from a Secret.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub content_from: Option<Source>,
}

/// Where a value is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// An entry of a Secret in the same namespace.
    pub secret: SecretKey,
}

/// An entry of a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretKey {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The entry's key.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

/// What K3sConfigs are made from.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "bootstrap.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "K3sConfigTemplate",
    shortname = "k3sct",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    doc = "A K3sConfigTemplate is what a MachineDeployment makes K3sConfigs from."
)]
#[schemars(extend("default" = {}))]
#[serde(rename_all = "camelCase")]
pub struct K3sConfigTemplateSpec {
    /// What each K3sConfig is made from.
    #[serde(default)]
    pub template: ConfigTemplate,
}

/// One K3sConfig to be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigTemplate {
    /// Its labels and annotations.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub metadata: TemplateMetadata,
    /// Its spec.
    #[serde(default)]
    pub spec: K3sConfigSpec,
}
