//! Changes running nodes in place: upgrades, and new registry or proxy settings.
//!
//! A claim records what its node has been brought to, and the change that is under way. All work
//! follows from comparing that with the objects, so it carries on after a restart or a move.

mod drain;
mod hooks;
mod machine;
mod node;
mod request;
mod settings;
mod stray;
mod turn;
mod version;
mod workload;

use keyway_api::{KKHost, NodeChange};

pub(crate) use drain::drain;
pub use hooks::Options;
pub(crate) use hooks::serve;
pub(crate) use machine::reconcile;
pub(crate) use node::return_to_service;
pub(crate) use request::reconcile as reconcile_cluster;
pub(crate) use settings::fingerprint_for_job;
pub(crate) use stray::delete as delete_stray_node;
pub(crate) use version::node_versions;

/// On a KKMachine: whether its node has the versions and settings that are asked for.
pub(crate) const NODE_UP_TO_DATE: &str = "NodeUpToDate";

#[derive(Default)]
pub(crate) struct Updates {
    fingerprints: settings::Fingerprints,
    orders: request::Orders,
    /// Held from finding a turn free to taking it.
    turns: tokio::sync::Mutex<()>,
}

/// The change that a host's node has its turn for.
pub(crate) fn change_of(host: &KKHost) -> Option<&NodeChange> {
    host.spec.claim.as_ref()?.installed.change.as_ref()
}
