//! KKCluster and its template: what all machines of a cluster share.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use crate::names::{DEFAULT_DISTRIBUTION_PLUGIN, DEFAULT_OS_PLUGIN};
use crate::shared::{PLUGIN_NAME, is_unset, or_default};
use crate::{
    Auth, Component, Initialization, InlineHost, PluginEntry, PluginStatus, Registry, Sensitive,
    TemplateMetadata, rules,
};

const DEFAULT_API_SERVER_PORT: u16 = 6443;

/// What all machines of a cluster share.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "KKCluster",
    shortname = "kkc",
    status = "KKClusterStatus",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    derive = "PartialEq",
    doc = "A KKCluster holds what all machines of a cluster share: hosts, endpoint, downloads, registry and plugins.",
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
        name = "Endpoint",
        type_ = "string",
        json_path = ".spec.controlPlaneEndpoint.host"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rules::FIXED_LOAD_BALANCER]))]
pub struct KKClusterSpec {
    /// The plugin that installs Kubernetes. `k8s` means `kubernetes`.
    #[schemars(regex(pattern = PLUGIN_NAME), extend("default" = DEFAULT_DISTRIBUTION_PLUGIN))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub distribution: String,
    /// The plugin that prepares the operating system.
    #[schemars(regex(pattern = PLUGIN_NAME), extend("default" = DEFAULT_OS_PLUGIN))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub os_plugin: String,
    /// The machines that the cluster may use.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub nodes: Nodes,
    /// Where the API server answers. The controller fills it from `controlPlaneLoadBalancer`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub control_plane_endpoint: Endpoint,
    /// The address in front of the control plane. Keyway installs no balancer for it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub control_plane_load_balancer: LoadBalancer,
    /// Where programs are downloaded from.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub component: Component,
    /// Where container images are pulled from.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub registry: Registry,
    /// The HTTP proxy that the nodes use.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub proxy: Proxy,
    /// What to do about a firewall that blocks the cluster's ports: report it, open them, or nothing.
    #[serde(default)]
    pub firewall: Firewall,
    /// Sources, settings and grants of plugins, by name.
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub plugins: Vec<PluginEntry>,
}

impl KKClusterSpec {
    /// The name of the distribution's plugin.
    pub fn distribution_plugin(&self) -> &str {
        match self.distribution.as_str() {
            "" | "k8s" => DEFAULT_DISTRIBUTION_PLUGIN,
            name => name,
        }
    }

    /// The name of the operating system's plugin.
    pub fn os_plugin(&self) -> &str {
        or_default(&self.os_plugin, DEFAULT_OS_PLUGIN)
    }

    /// Where the API server answers, if this object says. `port` is the Cluster's `apiServerPort`.
    pub fn endpoint(&self, port: Option<u16>) -> Option<Endpoint> {
        let given = &self.control_plane_endpoint;
        let host = or_default(&self.control_plane_load_balancer.host, &given.host);
        let port = [Some(given.port), port]
            .into_iter()
            .flatten()
            .find(|port| *port != 0);
        let port = port.unwrap_or(DEFAULT_API_SERVER_PORT);
        (!host.is_empty()).then(|| Endpoint {
            host: host.to_owned(),
            port,
        })
    }
}

/// The machines that a cluster may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Nodes {
    /// The login for every host, where the host's own leaves a field empty.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth: Auth,
    /// Machines for this cluster alone. Each becomes a KKHost that the KKCluster owns.
    #[schemars(length(max = 5000))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub instances: Vec<InlineHost>,
    /// Which of the namespace's free-standing KKHosts the cluster may take. If not set: all of
    /// them when `instances` is empty, else none.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub selector: Option<LabelSelector>,
}

/// Where an API server answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    /// A DNS name or IP address.
    #[schemars(length(max = 512))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub host: String,
    /// The port. If not set, the Cluster's `apiServerPort`, or 6443.
    #[schemars(extend("format" = "int32"))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub port: u16,
}

/// The address in front of the control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancer {
    /// A DNS name or IP address. It cannot change once set.
    #[schemars(length(max = 512))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub host: String,
}

/// An HTTP proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy's URL for plain HTTP.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub http_proxy: Sensitive,
    /// The proxy's URL for HTTPS.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub https_proxy: Sensitive,
    /// Names and ranges reached directly. The nodes, the endpoint and the cluster's ranges are added.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub no_proxy: Vec<String>,
    /// A Secret that fills the empty URLs from its keys `httpProxy` and `httpsProxy`, for URLs with a login.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub secret: String,
}

/// What to do about a firewall that blocks the cluster's ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Firewall {
    #[default]
    Check,
    Open,
    Ignore,
}

/// What the controller reports of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KKClusterStatus {
    /// What Cluster API waits for.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub initialization: Initialization,
    /// The failure domains of the cluster's hosts.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub failure_domains: Vec<FailureDomain>,
    /// What each plugin name means for this cluster.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub plugins: Vec<PluginStatus>,
    /// The object's conditions.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub conditions: Vec<Condition>,
}

/// A group of hosts that share their fate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureDomain {
    /// The hosts' `failureDomain`.
    pub name: String,
    /// Whether one of them may run the control plane.
    #[serde(default)]
    pub control_plane: bool,
    /// Free-form notes.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub attributes: BTreeMap<String, String>,
}

/// What a ClusterClass makes KKClusters from.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "KKClusterTemplate",
    shortname = "kkct",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    derive = "PartialEq",
    doc = "A KKClusterTemplate is what a ClusterClass makes KKClusters from."
)]
pub struct KKClusterTemplateSpec {
    /// The KKCluster to make.
    pub template: ClusterTemplate,
}

/// The KKCluster to make.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTemplate {
    /// Its labels and annotations.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub metadata: TemplateMetadata,
    /// Its spec.
    #[schemars(transform = without_immutability)]
    pub spec: KKClusterSpec,
}

/// A ClusterClass tries out changes to its templates, which such a rule would refuse.
fn without_immutability(schema: &mut Schema) {
    schema.remove("x-kubernetes-validations");
}
