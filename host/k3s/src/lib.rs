//! Cluster API's bootstrap and control-plane providers for k3s.
//!
//! They speak only Cluster API's contract, so they work with any infrastructure provider.

mod api;
mod bootstrap;
mod capi;
mod condition;
mod context;
mod control_plane;
mod founding;
mod pki;
mod secrets;

pub use api::crds;
pub use bootstrap::run as run_bootstrap;
pub use context::Scope;
pub use control_plane::run as run_control_plane;
