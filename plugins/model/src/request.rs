//! What the operator wants of one machine. It holds no secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The operator's wishes for one machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Request {
    pub host: Host,
    pub cluster: Cluster,
    /// With its leading `v`.
    pub kubernetes_version: String,
    pub container_manager: ContainerManager,
    pub repository: Repository,
    pub registry: Registry,
    pub proxy: Option<Proxy>,
    pub firewall: Firewall,
    /// Versions by artifact id, for components whose version no other field names.
    pub versions: BTreeMap<String, String>,
}

/// The machine, as the operator lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Host {
    /// In lower case. It becomes the host name and the Node's name.
    pub name: String,
    /// The IP address that the node uses within the cluster.
    pub internal_address: String,
    /// `amd64` or `arm64`, if the operator stated it. The facts hold the real one.
    pub arch: Option<String>,
    /// Whether this machine is to run the control plane.
    pub control_plane: bool,
    pub provider_id: String,
    pub failure_domain: Option<String>,
}

/// The cluster that the machine is to join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Cluster {
    pub name: String,
    pub endpoint_host: String,
    pub endpoint_port: u16,
    pub pod_cidrs: Vec<String>,
    pub service_cidrs: Vec<String>,
    pub service_domain: Option<String>,
}

/// The runtime's versions and socket, where the operator names them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerManager {
    pub version: Option<String>,
    pub cri_socket: Option<String>,
    pub crictl_version: Option<String>,
    pub cri_dockerd_version: Option<String>,
}

/// The packages to have, and where they come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Repository {
    /// `none` for the machine's own sources, `auto`, or the name of a package ISO.
    /// Absent, only packages that are asked for and missing are installed.
    pub iso: Option<String>,
    /// Whether to refresh the package index first.
    pub update: bool,
    /// Replaces the plugin's own list.
    pub packages: Option<Vec<String>>,
    pub sources: Vec<PackageSource>,
}

/// An extra package repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PackageSource {
    pub name: String,
    pub url: String,
    /// The ASCII-armoured public key that signs it.
    pub key: String,
    pub suites: Vec<String>,
    pub components: Vec<String>,
}

/// Where images come from, and how those places are reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Registry {
    /// Where the cluster's images are: a host, with an optional port and path.
    pub private_registry: Option<String>,
    /// A path within the private registry.
    pub namespace_override: Option<String>,
    /// Registries reached over plain HTTP, or over TLS that is not verified.
    pub insecure_registries: Vec<String>,
    /// Mirrors of docker.io, as URLs.
    pub registry_mirrors: Vec<String>,
    /// Mirrors of other registries, as URLs, by registry.
    pub mirrors: BTreeMap<String, Vec<String>>,
    /// This and the next two concern the private registry.
    pub plain_http: bool,
    pub insecure_skip_verify: bool,
    /// In PEM form.
    pub ca: Option<String>,
}

/// The name of the secret that holds a [`RegistrySecret`] as JSON.
pub const REGISTRY_SECRET: &str = "registry";

/// The login and client certificate for the private registry.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RegistrySecret {
    pub username: Option<String>,
    pub password: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

/// An HTTP proxy. Its addresses may hold a login, so they are in [`ProxySecret`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Proxy {
    /// The operator's exceptions, and those for the nodes, endpoint and cluster ranges.
    pub no_proxy: Vec<String>,
}

/// The name of the secret that holds a [`ProxySecret`] as JSON.
pub const PROXY_SECRET: &str = "proxy";

/// The proxy's addresses, each with its login.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ProxySecret {
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
}

/// What to do about a firewall that blocks the cluster's ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Firewall {
    Open,
    Ignore,
    #[default]
    #[serde(other)]
    Check,
}
