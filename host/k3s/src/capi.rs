//! What the providers need of Cluster API beyond the shared views: a Machine in more detail.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use keyway_api::capi::{self, Cluster, Reference};
use keyway_api::meta;
use keyway_api::names::DELETE_FOR_MOVE;
use kube::Resource;
use serde::Deserialize;

use crate::api::{Deletion, ReadinessGate, Taint};

/// On a server's Node: its Machine, which Cluster API finds only once there is a provider ID.
pub(crate) const MACHINE_LABEL: &str = "keyway.cluster.x-k8s.io/machine";
/// The most that a label's value may hold.
pub(crate) const MAX_LABEL_BYTES: usize = 63;

#[derive(Resource, Clone, Debug, Default, Deserialize)]
#[resource(inherit = capi::Machine)]
#[serde(default)]
pub(crate) struct Machine {
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct MachineSpec {
    pub cluster_name: String,
    pub version: String,
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub failure_domain: String,
    pub bootstrap: Bootstrap,
    pub infrastructure_ref: Reference,
    pub deletion: Deletion,
    pub readiness_gates: Vec<ReadinessGate>,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Bootstrap {
    pub config_ref: Reference,
    pub data_secret_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct MachineStatus {
    pub conditions: Vec<Condition>,
    pub node_ref: Option<Reference>,
}

/// An object that `clusterctl move` is deleting lives on elsewhere, so it is left alone too.
pub(crate) fn is_paused(object: &impl Resource, cluster: Option<&Cluster>) -> bool {
    meta::is_paused(object, cluster) || meta::annotation(object, DELETE_FOR_MOVE).is_some()
}

/// The URL of the cluster's API, once its infrastructure has one.
pub(crate) fn endpoint(cluster: &Cluster) -> Option<String> {
    let keyway_api::Endpoint { host, port } = &cluster.spec.control_plane_endpoint;
    if host.is_empty() || *port == 0 || !cluster.status.initialization.infrastructure_provisioned {
        None
    } else if host.contains(':') && !host.starts_with('[') {
        Some(format!("https://[{host}]:{port}"))
    } else {
        Some(format!("https://{host}:{port}"))
    }
}
