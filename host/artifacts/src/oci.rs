//! OCI registries: container images, and plugins as one `application/wasm` layer under a Wasm
//! configuration.

mod image;
pub(crate) mod layout;
mod login;
mod pull;
mod push;
mod registries;
mod repository;

pub use login::Login;
pub use pull::pull_plugin;
pub use push::push_plugin;
pub use registries::Registries;

use oci_client::Reference;
use url::Url;

use crate::Error;

const LAYER_TYPE: &str = "application/wasm";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";

/// The registry that a reference names, for [`Login::from_docker_config`].
pub fn registry(reference: &str) -> Result<String, Error> {
    Ok(parse(reference)?.registry().to_owned())
}

fn parse(reference: &str) -> Result<Reference, Error> {
    let reference = reference.trim_prefix("oci://");
    reference.parse().map_err(|cause| Error::BadAddress {
        what: "the OCI reference".into(),
        cause: format!("{cause}"),
    })
}

/// The root of the API of a plugin's registry.
fn plugin_api(reference: &Reference, plain_http: bool) -> Result<Url, Error> {
    let scheme = if plain_http { "http" } else { "https" };
    registries::api(&format!("{scheme}://{}", reference.resolve_registry()))
}

/// The host and port in `[scheme://]host[:port][/path]`.
fn host(address: &str) -> &str {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    rest.split_once('/').map_or(rest, |(host, _)| host)
}
