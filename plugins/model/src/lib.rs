//! The JSON documents that Keyway and its plugins exchange.
//!
//! Unknown keys are ignored and missing ones take defaults, so either side may be the newer.

mod context;
mod description;
mod grants;
mod request;
mod resolution;

pub use context::{Context, Facts, Progress, Task};
pub use description::{Capabilities, Description, Role};
pub use grants::{is_launcher, is_within, normal_path};
pub use request::{
    Cluster, ContainerManager, Firewall, Host, PROXY_SECRET, PackageSource, Proxy, ProxySecret,
    REGISTRY_SECRET, Registry, RegistrySecret, Repository, Request,
};
pub use resolution::{Archive, Artifact, DocumentDefaults, Resolution};
