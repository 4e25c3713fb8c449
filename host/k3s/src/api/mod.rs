//! The four kinds. An empty string, a zero or an empty list means "not set".

#![expect(
    clippy::duplicated_attributes,
    reason = "printer columns share their types"
)]

mod config;
mod control_plane;
mod machine_template;
mod settings;
mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use keyway_api::is_unset;
use kube::CustomResourceExt;

pub(crate) use self::config::*;
pub(crate) use self::control_plane::*;
pub(crate) use self::machine_template::*;
pub(crate) use self::settings::*;
pub(crate) use self::status::*;

/// A release of Kubernetes or of k3s. It is safe as a word of a shell command.
const VERSION: &str =
    r"^v?(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$";

/// The definitions of all four kinds.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        K3sConfig::crd(),
        K3sConfigTemplate::crd(),
        K3sControlPlane::crd(),
        K3sControlPlaneTemplate::crd(),
    ]
}

/// A version with or without its `v`.
pub(crate) fn parse_version(text: &str) -> Option<semver::Version> {
    text.trim_prefix('v').parse().ok()
}

/// The k3s release that a version means: the first one, unless it names another.
pub(crate) fn release(text: &str) -> Option<String> {
    let version = parse_version(text)?;
    let build = if version.build.is_empty() {
        "+k3s1"
    } else {
        ""
    };
    Some(format!("v{version}{build}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_means_its_first_release_unless_it_names_another() {
        assert_eq!(release("1.34.3").unwrap(), "v1.34.3+k3s1");
        assert_eq!(release("v1.34.3+k3s2").unwrap(), "v1.34.3+k3s2");
        assert_eq!(release("v1.35.0-rc1").unwrap(), "v1.35.0-rc1+k3s1");
        assert_eq!(release("v1.34.3; reboot"), None);
    }
}
