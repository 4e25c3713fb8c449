//! Keyway's Kubernetes kinds, the little that it reads of Cluster API's, and what its controllers
//! ask of any object.
//!
//! As in Kubernetes' own types, an empty string, a zero or an empty list means "not set".

#![expect(
    clippy::duplicated_attributes,
    reason = "printer columns share their types"
)]

mod auth;
pub mod capi;
mod cluster;
pub mod conditions;
mod downloads;
mod host;
mod installed;
mod instance;
mod kind;
mod machine;
pub mod manifests;
pub mod meta;
pub mod names;
mod plugin;
mod registry;
mod rules;
mod shared;
mod workload;

pub use auth::{Auth, Bastion, Login};
pub use cluster::{
    ClusterTemplate, Endpoint, FailureDomain, Firewall, KKCluster, KKClusterSpec, KKClusterStatus,
    KKClusterTemplate, KKClusterTemplateSpec, LoadBalancer, Nodes, Proxy,
};
pub use downloads::{Checksum, Component, Override, S3};
pub use host::{
    Claim, ClaimState, Host, HostPhase, InlineHost, KKHost, KKHostSpec, KKHostStatus, Unadopted,
};
pub use installed::{Installed, NodeChange, NodeVersions};
pub use instance::{InstanceState, KKInstance, KKInstanceSpec, KKInstanceStatus};
pub use kind::Kind;
pub use machine::{
    ContainerManager, KKMachine, KKMachineSpec, KKMachineStatus, KKMachineTemplate,
    KKMachineTemplateSpec, KKMachineTemplateStatus, MachineAddress, MachineTemplate, NodeInfo,
    PackageSource, Repository,
};
pub use plugin::{Grants, OciSource, PluginEntry, PluginStatus, Step};
pub use registry::{Registry, RegistryAuth};
pub use shared::{Initialization, Sensitive, TemplateMetadata, free_form, is_unset};
pub use workload::workload_config;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The definitions of all six kinds.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        KKCluster::crd(),
        KKClusterTemplate::crd(),
        KKHost::crd(),
        KKMachine::crd(),
        with_plain_status(KKMachineTemplate::crd()),
        KKInstance::crd(),
    ]
}

/// Makes the status an ordinary field, which a manifest may set and a move carries along.
fn with_plain_status(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for version in &mut crd.spec.versions {
        version.subresources = None;
    }
    crd
}
