//! The settings of k3s that have a field. Each says which key of `config.yaml` it becomes.

use keyway_api::Sensitive;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Source, is_unset};

/// The settings of a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerConfiguration {
    /// Where the cluster's data is kept.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub database: Database,
    /// Where the server answers.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub listener: Listener,
    /// The cluster's network.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub networking: Networking,
    /// The parts of k3s that are switched off.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kubernetes_components: Components,
    /// More arguments for the control plane's processes, each as `name=value`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kubernetes_processes: ServerProcesses,
    /// The settings of the server as a node.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub agent: AgentConfiguration,
}

/// Where the cluster's data is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[self.?dataStoreEndPoint.orValue('') != '', has(self.dataStoreEndPointFrom), \
             self.?clusterInit.orValue(false)].filter(set, set).size() <= 1",
    "message": "dataStoreEndPoint, dataStoreEndPointFrom and clusterInit exclude each other",
}]))]
#[serde(rename_all = "camelCase")]
pub struct Database {
    /// `datastore-endpoint`: an external etcd, MySQL or PostgreSQL.
    #[serde(
        rename = "dataStoreEndPoint",
        default,
        skip_serializing_if = "is_unset"
    )]
    pub endpoint: Sensitive,
    /// The same from a Secret, for an endpoint that holds a password.
    #[serde(
        rename = "dataStoreEndPointFrom",
        default,
        skip_serializing_if = "is_unset"
    )]
    pub endpoint_from: Option<Source>,
    /// `datastore-cafile`.
    #[serde(rename = "dataStoreCAFile", default, skip_serializing_if = "is_unset")]
    pub ca_file: String,
    /// `datastore-certfile`.
    #[serde(
        rename = "dataStoreCertFile",
        default,
        skip_serializing_if = "is_unset"
    )]
    pub cert_file: String,
    /// `datastore-keyfile`.
    #[serde(rename = "dataStoreKeyFile", default, skip_serializing_if = "is_unset")]
    pub key_file: String,
    /// Whether to use embedded etcd: true unless there is an external datastore. With neither, the
    /// data is in SQLite, on one server that cannot be replaced.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cluster_init: Option<bool>,
}

/// The kinds of place for a cluster's data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datastore {
    Etcd,
    External,
    Sqlite,
}

impl Database {
    /// The kind of place that these settings choose.
    pub fn datastore(&self) -> Datastore {
        if !self.endpoint.is_empty() || self.endpoint_from.is_some() {
            Datastore::External
        } else if self.cluster_init == Some(false) {
            Datastore::Sqlite
        } else {
            Datastore::Etcd
        }
    }
}

/// Where a server answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listener {
    /// `bind-address`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub bind_address: String,
    /// `https-listen-port`. If not set, the Cluster's `apiServerPort`.
    #[schemars(range(min = 0, max = 65535))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub https_listen_port: i32,
    /// `advertise-address`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub advertise_address: String,
    /// `advertise-port`.
    #[schemars(range(min = 0, max = 65535))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub advertise_port: i32,
    /// `tls-san`, separated by commas. The Cluster's endpoint is always one.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tls_san: String,
}

/// A cluster's network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Networking {
    /// `cluster-cidr`. If not set, the Cluster's pod ranges.
    #[serde(rename = "clusterCIDR", default, skip_serializing_if = "is_unset")]
    pub cluster_cidr: String,
    /// `service-cidr`. If not set, the Cluster's service ranges.
    #[serde(rename = "serviceCIDR", default, skip_serializing_if = "is_unset")]
    pub service_cidr: String,
    /// `service-node-port-range`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub service_node_port_range: String,
    /// `cluster-dns`.
    #[serde(rename = "clusterDNS", default, skip_serializing_if = "is_unset")]
    pub cluster_dns: String,
    /// `cluster-domain`. If not set, the Cluster's `serviceDomain`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cluster_domain: String,
    /// `flannel-backend`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub flannel_backend: String,
}

/// The parts of k3s that are switched off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Components {
    /// `disable`, separated by commas.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub disable: String,
    /// `disable-kube-proxy`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub disable_kube_proxy: bool,
    /// `disable-network-policy`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub disable_network_policy: bool,
    /// `disable-helm-controller`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub disable_helm_controller: bool,
}

/// More arguments for the control plane's processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerProcesses {
    /// `kube-apiserver-arg`.
    #[serde(rename = "kubeAPIServerArg", default, skip_serializing_if = "is_unset")]
    pub kube_api_server_args: Vec<String>,
    /// `kube-controller-manager-arg`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kube_controller_manager_args: Vec<String>,
    /// `kube-scheduler-arg`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kube_scheduler_args: Vec<String>,
}

/// The settings of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentConfiguration {
    /// The Node.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node: AgentNode,
    /// The container runtime.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub runtime: AgentRuntime,
    /// The node's network.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub networking: AgentNetworking,
    /// More arguments for the node's processes, each as `name=value`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kubernetes_agent_processes: AgentProcesses,
}

/// A Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentNode {
    /// `node-name`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_name: String,
    /// `node-label`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_labels: Vec<String>,
    /// `node-taint`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_taints: Vec<String>,
    /// `selinux`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub se_linux: bool,
    /// `lb-server-port`.
    #[schemars(range(min = 0, max = 65535))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub lb_server_port: i32,
    /// `data-dir`: an absolute path of letters, digits and `_.-`.
    #[schemars(regex(pattern = r"^(/[A-Za-z0-9_./-]+)?$"))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub data_dir: String,
}

/// A container runtime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentRuntime {
    /// `container-runtime-endpoint`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub container_runtime_endpoint: String,
    /// `pause-image`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub pause_image: String,
    /// `private-registry`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub private_registry: String,
}

/// A node's network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentNetworking {
    /// `node-ip`.
    #[serde(rename = "nodeIP", default, skip_serializing_if = "is_unset")]
    pub node_ip: String,
    /// `node-external-ip`.
    #[serde(rename = "nodeExternalIP", default, skip_serializing_if = "is_unset")]
    pub node_external_ip: String,
    /// `resolv-conf`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub resolv_conf: String,
}

/// More arguments for a node's processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentProcesses {
    /// `kubelet-arg`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kubelet_args: Vec<String>,
    /// `kube-proxy-arg`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kube_proxy_args: Vec<String>,
}
