//! Turns Kubernetes objects into jobs for the engine, for the controller and the command line alike.

mod files;
mod job;
mod lineup;
mod plugins;
mod pool;
mod registry;
mod request;
mod secrets;
mod sources;
mod target;

pub use job::{Inputs, job};
pub use plugins::{Candidate, check_digest, config_map_plugin, entry_plugin};
pub use pool::{Pool, in_cluster_pool, inline_hosts, preference, provider_id};
pub use registry::registries;
pub use request::{internal_address, kubernetes_version};
pub use secrets::{SecretData, Secrets, login_secret_names, secret_names};
pub use sources::{ARCHITECTURES, image_archive, sources};
pub use target::{hops, seen_key_name, target};

/// Windows editors put this mark first, where it hides a PEM block or spoils a password.
fn without_byte_order_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// In the API types, an empty string means "not set".
fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
