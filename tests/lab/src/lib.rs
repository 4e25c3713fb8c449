//! Throw-away hosts, a download mirror, an image registry and a Cluster API management plane,
//! on a network that no packet can leave. `docs/lab.md` is the manual.

mod cache;
mod container;
mod digest;
mod host;
mod lab;
mod mirror;
mod namespace;
pub mod parts;
mod prerequisites;
mod process;
mod run;
mod site;
mod snapshot;
mod wait;

pub use cache::cache_dir;
pub use digest::sha256;
pub use host::Host;
pub use lab::Lab;
pub use prerequisites::prerequisites;
pub use process::Process;
pub use run::Run;
pub use site::{GATEWAY, GATEWAY_V6};
pub use snapshot::{Diff, Snapshot};
pub use wait::{in_parallel, wait_for};
