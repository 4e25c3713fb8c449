//! Throw-away hosts, a download mirror, an image registry and a Cluster API management plane,
//! on a network that no packet can leave. `docs/lab.md` is the manual.

mod background;
mod cache;
mod container;
mod digest;
mod host;
mod kubectl;
mod lab;
mod management;
mod mirror;
mod namespace;
pub mod parts;
mod pki;
mod prerequisites;
mod process;
mod registry;
mod relay;
mod run;
mod running;
mod server;
mod site;
mod snapshot;
mod wait;
mod workload;

pub use background::in_background;
pub use cache::cache_dir;
pub use digest::sha256;
pub use host::Host;
pub use kubectl::{Kubectl, condition};
pub use lab::Lab;
pub use management::Management;
pub use mirror::{Mirror, Request};
pub use pki::Identity;
pub use prerequisites::prerequisites;
pub use process::Process;
pub use registry::{Access, Registry};
pub use relay::{Bandwidth, Relay};
pub use run::Run;
pub use running::RunningLab;
pub use site::{GATEWAY, GATEWAY_V6};
pub use snapshot::{Diff, Snapshot};
pub use wait::{in_parallel, wait_for};
pub use workload::Workload;
