//! The default versions that a cluster started with, kept so that a newer Keyway does not
//! give its later nodes other ones.

use std::collections::BTreeMap;

use keyway_api::KKCluster;
use keyway_model::Request;
use kube::ResourceExt;
use serde_json::{Map, Value};

use crate::meta::{DEFAULT_VERSIONS, annotation};

/// Versions by artifact id.
type Versions = BTreeMap<String, String>;

fn kept(cluster: &KKCluster) -> BTreeMap<String, Versions> {
    annotation(cluster, DEFAULT_VERSIONS)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

/// The versions that are kept for this Kubernetes version.
pub(super) fn recall(cluster: &KKCluster, kubernetes_version: &str) -> Versions {
    kept(cluster).remove(kubernetes_version).unwrap_or_default()
}

/// Keeps those of `installed` that `request` did not ask for.
pub(super) fn keep(cluster: &mut KKCluster, request: &Request, installed: &Versions) {
    if let Some(text) = news(cluster, request, installed) {
        cluster
            .annotations_mut()
            .insert(DEFAULT_VERSIONS.into(), text);
    }
}

/// The annotation that [`keep`] would write, if it would write any.
pub(super) fn news(cluster: &KKCluster, request: &Request, installed: &Versions) -> Option<String> {
    // Each of its fields counts, so that no runtime's parts are named here.
    let manager = serde_json::json!(request.container_manager);
    let fields = manager.as_object().into_iter().flat_map(Map::values);
    let named = fields.filter_map(Value::as_str);
    let named = Vec::from_iter(named.chain([request.kubernetes_version.as_str()]));
    let is_named = |version: &str| {
        named
            .iter()
            .any(|named| named.trim_start_matches('v') == version.trim_start_matches('v'))
    };
    let mut all = kept(cluster);
    for (id, version) in installed {
        if !version.is_empty() && !request.versions.contains_key(id) && !is_named(version) {
            all.entry(request.kubernetes_version.clone())
                .or_default()
                .entry(id.clone())
                .or_insert_with(|| version.clone());
        }
    }
    (all != kept(cluster)).then(|| serde_json::json!(all).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(kubernetes: &str) -> Request {
        Request {
            kubernetes_version: kubernetes.into(),
            ..Request::default()
        }
    }

    fn versions(pairs: &[(&str, &str)]) -> Versions {
        pairs
            .iter()
            .map(|(id, version)| (id.to_string(), version.to_string()))
            .collect()
    }

    #[test]
    fn the_first_defaults_hold_until_the_kubernetes_version_changes() {
        let mut cluster = KKCluster::default();
        keep(
            &mut cluster,
            &request("v1.34.3"),
            &versions(&[("runc", "1.1.5"), ("kubelet", "v1.34.3")]),
        );
        keep(
            &mut cluster,
            &request("v1.34.3"),
            &versions(&[("runc", "1.4.0")]),
        );
        assert_eq!(recall(&cluster, "v1.34.3"), versions(&[("runc", "1.1.5")]));
        assert_eq!(recall(&cluster, "v1.35.0"), versions(&[]));
    }

    #[test]
    fn a_version_that_the_operator_names_is_not_kept() {
        let (mut cluster, mut naming) = (KKCluster::default(), request("v1.34.3"));
        naming.container_manager.version = Some("v1.7.24".into());
        naming.versions = versions(&[("runc", "1.2.0")]);
        keep(
            &mut cluster,
            &naming,
            &versions(&[("containerd", "1.7.24"), ("runc", "1.2.0")]),
        );
        assert_eq!(recall(&cluster, "v1.34.3"), versions(&[]));
    }
}
