//! Read-only views of Cluster API's kinds: only what Keyway needs, with every field optional.

use std::borrow::Cow;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::names::CONTROL_PLANE_LABEL;
use crate::{Endpoint, FailureDomain, meta};

/// Cluster API's own group.
pub const GROUP: &str = "cluster.x-k8s.io";
/// The version in which its kinds are read.
pub const VERSION: &str = "v1beta2";

/// A Cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Cluster {
    pub metadata: ObjectMeta,
    pub spec: ClusterSpec,
    pub status: ClusterStatus,
}

/// What is wanted of a Cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterSpec {
    pub paused: bool,
    pub cluster_network: ClusterNetwork,
    pub control_plane_endpoint: Endpoint,
    pub control_plane_ref: Reference,
    pub infrastructure_ref: Reference,
    pub topology: Topology,
}

/// A cluster's address ranges, DNS domain and API server port.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterNetwork {
    pub api_server_port: Option<u16>,
    pub pods: Ranges,
    pub services: Ranges,
    pub service_domain: String,
}

/// Address ranges.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ranges {
    pub cidr_blocks: Vec<String>,
}

/// The part of a Cluster that a ClusterClass manages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Topology {
    pub version: String,
}

/// Another object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

/// What Cluster API reports of a Cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    pub initialization: ClusterInitialization,
    pub control_plane: Option<ControlPlaneStatus>,
    pub failure_domains: Vec<FailureDomain>,
}

/// What Cluster API has read from a Cluster's control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ControlPlaneStatus {
    pub desired_replicas: usize,
}

/// The milestones of a Cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterInitialization {
    pub infrastructure_provisioned: bool,
    pub control_plane_initialized: bool,
}

/// A Machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Machine {
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

impl Machine {
    /// Whether it belongs to a control plane.
    pub fn is_control_plane(&self) -> bool {
        meta::label(self, CONTROL_PLANE_LABEL).is_some()
    }
}

/// What is wanted of a Machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineSpec {
    pub cluster_name: String,
    pub version: String,
    pub failure_domain: String,
    pub bootstrap: Bootstrap,
    pub infrastructure_ref: Reference,
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub deletion: MachineDeletion,
}

/// How a Machine's Node is taken out of service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineDeletion {
    pub node_drain_timeout_seconds: Option<u32>,
}

/// What Cluster API reports of a Machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineStatus {
    pub node_ref: Reference,
}

/// Where a Machine's bootstrap data is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Bootstrap {
    pub data_secret_name: Option<String>,
}

/// A MachineDeployment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineDeployment {
    pub metadata: ObjectMeta,
    pub spec: MachineDeploymentSpec,
}

/// What is wanted of a MachineDeployment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineDeploymentSpec {
    pub cluster_name: String,
    /// What its Machines are made from.
    pub template: Machine,
}

// kube's derive would insist on a `spec` and make the status optional.
macro_rules! resource {
    ($kind:ident, $plural:literal) => {
        impl kube::Resource for $kind {
            type DynamicType = ();
            type Scope = NamespaceResourceScope;

            fn kind((): &()) -> Cow<'_, str> {
                stringify!($kind).into()
            }

            fn group((): &()) -> Cow<'_, str> {
                GROUP.into()
            }

            fn version((): &()) -> Cow<'_, str> {
                VERSION.into()
            }

            fn plural((): &()) -> Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

resource!(Cluster, "clusters");
resource!(Machine, "machines");
resource!(MachineDeployment, "machinedeployments");
