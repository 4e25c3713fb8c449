//! Labels, annotations, owners and finalizers.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
pub(crate) use keyway_api::meta::{
    annotation, has_finalizer, is_deleting, is_object_name, is_paused, label, owner, set_finalizer,
};
use keyway_api::names::CLUSTER_NAME_LABEL;
pub(crate) use keyway_api::names::DELETE_FOR_MOVE;
use kube::Resource;
use tokio::time::Instant;

/// On an object that `clusterctl move` has to wait for.
pub(crate) const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
/// On an object that `clusterctl move` carries although no Cluster owns it.
pub(crate) const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
/// The value of those two where Keyway has set them.
pub(crate) const OURS: &str = "keyway";
/// On a MachineDeployment that the autoscaler looks after.
pub(crate) const AUTOSCALED: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
/// On a KKMachine: a copy of its claim.
pub(crate) const CLAIM_RECEIPT: &str = "keyway.cluster.x-k8s.io/claim";
/// On a listed KKHost that has outlived its KKCluster, and goes once it is clean.
pub(crate) const OUTLIVED: &str = "keyway.cluster.x-k8s.io/outlived";
/// On a KKCluster: the default versions that it started with, by Kubernetes version.
pub(crate) const DEFAULT_VERSIONS: &str = "keyway.cluster.x-k8s.io/default-versions";
/// On a KKMachine: why its bootstrap data failed. Unlike a status, it survives a move.
pub(crate) const BOOTSTRAP_FAILURE: &str = "keyway.cluster.x-k8s.io/bootstrap-failure";
/// On a KKHost that a KKCluster lists: `<KKCluster>/<name in the list>`.
pub(crate) const LISTED_AS: &str = "keyway.cluster.x-k8s.io/listed-as";
/// On such a KKHost: the names of the labels that came from the list.
pub(crate) const LISTED_LABELS: &str = "keyway.cluster.x-k8s.io/listed-labels";
/// On a Machine: the hooks that Cluster API has yet to call for it.
pub(crate) const PENDING_HOOKS: &str = "runtime.cluster.x-k8s.io/pending-hooks";
/// On a Machine whose Node is not to be drained.
pub(crate) const EXCLUDE_DRAINING: &str = "machine.cluster.x-k8s.io/exclude-node-draining";
/// On a ConfigMap: why its plugin cannot be used.
pub const PLUGIN_ERROR: &str = "keyway.cluster.x-k8s.io/error";

/// The Cluster that an object belongs to. After a restore, only the label may be there.
pub(crate) fn cluster_name(object: &impl Resource) -> Option<&str> {
    owner(object, "Cluster").or_else(|| label(object, CLUSTER_NAME_LABEL))
}

/// Whether two versions of an object differ at most in their status, and in blocking a move.
pub(crate) fn same_but_status<K: Resource>(one: &K, other: &K) -> bool {
    let (one, other) = (one.meta(), other.meta());
    one.uid == other.uid
        && one.generation == other.generation
        && one.labels == other.labels
        && lasting_annotations(one).eq(lasting_annotations(other))
        && one.owner_references == other.owner_references
        && one.deletion_timestamp == other.deletion_timestamp
}

fn lasting_annotations(meta: &ObjectMeta) -> impl Iterator<Item = (&String, &String)> {
    let all = meta.annotations.iter().flatten();
    all.filter(|(name, _)| *name != BLOCK_MOVE)
}

/// When `wait` will have passed since the object's deletion began.
pub(crate) fn after_deletion(object: &impl Resource, wait: Duration) -> Instant {
    after(object.meta().deletion_timestamp.as_ref(), wait)
}

/// Until when a new object with no owner is left alone: Cluster API is about to write to it,
/// and a status would only get in its way.
pub(crate) fn adoption_grace(object: &impl Resource) -> Option<Instant> {
    let end = after(
        object.meta().creation_timestamp.as_ref(),
        Duration::from_secs(10),
    );
    (end > Instant::now()).then_some(end)
}

pub(crate) fn after(start: Option<&Time>, wait: Duration) -> Instant {
    let passed = start.and_then(|start| Timestamp::now().duration_since(start.0).try_into().ok());
    Instant::now() + wait.saturating_sub(passed.unwrap_or_default())
}
