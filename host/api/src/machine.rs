//! KKMachine and its template: what one node is made of.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::DEFAULT_RUNTIME_PLUGIN;
use crate::shared::{PLUGIN_NAME, is_unset, or_default};
use crate::{Initialization, Step, TemplateMetadata};

/// Which host a node may take, and what is installed on it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "KKMachine",
    shortname = "kkm",
    status = "KKMachineStatus",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    derive = "PartialEq",
    doc = "A KKMachine claims a host and makes it a node. Deleting it resets the host.",
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
    printcolumn(name = "Instance", type_ = "string", json_path = ".spec.instanceID"),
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
    ),
    printcolumn(
        name = "Machine",
        type_ = "string",
        json_path = r#".metadata.ownerReferences[?(@.kind=="Machine")].name"#,
        priority = 1
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#,
        priority = 1
    )
)]
#[serde(rename_all = "camelCase")]
pub struct KKMachineSpec {
    /// `kk:///<cluster>/<host>`. The controller writes it.
    #[schemars(length(max = 512))]
    #[serde(rename = "providerID", default, skip_serializing_if = "is_unset")]
    pub provider_id: String,
    /// The host's name. The controller writes it.
    #[serde(rename = "instanceID", default, skip_serializing_if = "is_unset")]
    pub instance_id: String,
    /// The host must have one of these roles; earlier ones are preferred. If empty,
    /// `control-plane` for a Machine of the control plane, else `worker`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub roles: Vec<String>,
    /// Labels that the KKHost must have.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub host_selector: Option<LabelSelector>,
    /// The container runtime.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub container_manager: ContainerManager,
    /// The operating system's packages.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub repository: Repository,
    /// Plugins that run, in order, before the bootstrap data.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub steps: Vec<Step>,
}

/// The container runtime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerManager {
    /// The runtime's plugin.
    #[schemars(regex(pattern = PLUGIN_NAME), extend("default" = DEFAULT_RUNTIME_PLUGIN))]
    #[serde(rename = "type", default, skip_serializing_if = "is_unset")]
    pub type_: String,
    /// The runtime's version. If not set, one that suits the Kubernetes version.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub version: String,
    /// The CRI socket's URL. If not set, the runtime's usual one.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cri_socket: String,
    /// The version of crictl. If not set, one that suits the Kubernetes version.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub crictl_version: String,
    /// The version of cri-dockerd, for `docker`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cri_dockerd_version: String,
}

impl ContainerManager {
    /// The name of the runtime's plugin.
    pub fn plugin(&self) -> &str {
        or_default(&self.type_, DEFAULT_RUNTIME_PLUGIN)
    }
}

/// The operating system's packages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    /// The package manager's plugin. If not set, the one that claims the machine's `os-release`.
    #[schemars(regex(pattern = PLUGIN_NAME))]
    #[serde(rename = "type", default, skip_serializing_if = "is_unset")]
    pub type_: String,
    /// `none` for the machine's own sources, `auto`, or the name of a package ISO. If not set,
    /// only packages that are asked for and missing are installed.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub iso: String,
    /// Whether to refresh the package index first.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub update: bool,
    /// Replaces the plugin's own list of packages.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub packages: Vec<String>,
    /// Extra package repositories.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub sources: Vec<PackageSource>,
}

/// An extra package repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageSource {
    /// A name for its files on the machine.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Its URL.
    #[schemars(length(min = 1))]
    pub url: String,
    /// The ASCII-armoured public key that signs it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub key: String,
    /// For `deb`: its suites.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub suites: Vec<String>,
    /// For `deb`: its components.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub components: Vec<String>,
}

/// What the controller reports of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KKMachineStatus {
    /// What Cluster API waits for.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub initialization: Initialization,
    /// The host's name and addresses.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub addresses: Vec<MachineAddress>,
    /// The host's failure domain.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub failure_domain: String,
    /// The object's conditions.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub conditions: Vec<Condition>,
}

/// One name or address of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineAddress {
    /// `Hostname`, `InternalIP`, `ExternalIP`, `InternalDNS` or `ExternalDNS`.
    #[serde(rename = "type")]
    pub type_: String,
    /// The name or address.
    pub address: String,
}

/// What Cluster API makes KKMachines from.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "KKMachineTemplate",
    shortname = "kkmt",
    status = "KKMachineTemplateStatus",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    derive = "PartialEq",
    doc = "A KKMachineTemplate is what a control plane or a MachineDeployment makes KKMachines from."
)]
pub struct KKMachineTemplateSpec {
    /// The KKMachine to make.
    pub template: MachineTemplate,
}

/// The KKMachine to make.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineTemplate {
    /// Its labels and annotations.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub metadata: TemplateMetadata,
    /// Its spec.
    pub spec: KKMachineSpec,
}

/// What the autoscaler needs to scale from zero. The controller fills in what the user leaves out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KKMachineTemplateStatus {
    /// The resources of a node made from the template.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub capacity: BTreeMap<String, Quantity>,
    /// The platform of such a node.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_info: NodeInfo,
}

/// A node's platform.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeInfo {
    /// `amd64` or `arm64`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub architecture: String,
    /// `linux`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub operating_system: String,
}
