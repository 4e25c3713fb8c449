//! Which versions a node can move between, and what else moves with them.

use keyway_api::{ContainerManager, NodeVersions};
use keyway_engine::Fault;
use semver::Version;
use serde_json::{Value, json};

/// Cluster API turns this gate on in a control plane's bootstrap config, for these minor versions.
const GATE: &str = "ControlPlaneKubeletLocalMode";
const GATE_MINORS: std::ops::Range<u64> = 31..36;

fn parse(text: &str) -> Option<Version> {
    Version::parse(bare(text)).ok()
}

fn bare(version: &str) -> &str {
    version.trim().trim_start_matches(['v', 'V'])
}

/// The versions that objects ask for, in one spelling.
pub(crate) fn node_versions(kubernetes: &str, manager: &ContainerManager) -> NodeVersions {
    NodeVersions {
        kubernetes: format!("v{}", bare(kubernetes)),
        runtime: bare(&manager.version).into(),
        crictl: bare(&manager.crictl_version).into(),
        cri_dockerd: bare(&manager.cri_dockerd_version).into(),
    }
}

/// Versions as a message names them.
pub(super) fn describe(versions: &NodeVersions) -> String {
    let parts = [
        ("Kubernetes", &versions.kubernetes),
        ("runtime", &versions.runtime),
        ("crictl", &versions.crictl),
        ("CRI adapter", &versions.cri_dockerd),
    ];
    let stated = parts.iter().filter(|(_, version)| !version.is_empty());
    let stated: Vec<_> = stated
        .map(|(name, version)| format!("{name} {version}"))
        .collect();
    stated.join(", ")
}

/// Whether both are versions, and `one` is the earlier.
pub(super) fn is_older(one: &str, other: &str) -> bool {
    parse(one)
        .zip(parse(other))
        .is_some_and(|(one, other)| one.cmp_precedence(&other).is_lt())
}

/// Whether a kubelet of version `node` would be a minor release ahead of an API server.
pub(super) fn is_minor_ahead(node: &str, api_server: &str) -> bool {
    parse(node)
        .zip(parse(api_server))
        .is_some_and(|(node, server)| (node.major, node.minor) > (server.major, server.minor))
}

/// Whether a Node that reports `reported` runs `wanted`. A vendor's build adds a suffix.
pub(super) fn is_same_release(reported: &str, wanted: &str) -> bool {
    let release = |text| parse(text).map(|version| (version.major, version.minor, version.patch));
    release(reported).is_some_and(|reported| Some(reported) == release(wanted))
}

/// Refuses all but the same Kubernetes version, a later patch, and the next minor release.
fn check_kubernetes(from: &str, to: &str) -> Result<(), Fault> {
    let (Some(old), Some(new)) = (parse(from), parse(to)) else {
        return Err(refused(
            format!("{from:?} and {to:?} are not both Kubernetes versions"),
            "give one with three numbers, such as v1.34.3",
        ));
    };
    let next = old.minor.saturating_add(1);
    if is_older(to, from) {
        Err(refused(
            format!("Kubernetes cannot go back from {from} to {to}"),
            format!("ask for {from} or a later version"),
        ))
    } else if new.major != old.major || new.minor > next {
        Err(refused(
            format!("Kubernetes {to} is more than one minor release ahead of {from}"),
            format!("upgrade to v{}.{next} first", old.major),
        ))
    } else {
        Ok(())
    }
}

/// Refuses what cannot be done in place.
pub(super) fn check_step(from: &NodeVersions, to: &NodeVersions) -> Result<(), Fault> {
    check_kubernetes(&from.kubernetes, &to.kubernetes)?;
    let (old, new) = (&from.runtime, &to.runtime);
    // An older release line may not read the state that a newer one has left.
    if is_minor_ahead(old, new) {
        return Err(refused(
            format!("the container runtime cannot go back from {old} to {new} in place"),
            "ask for a later version, or replace the Machine",
        ));
    }
    Ok(())
}

pub(super) fn refused(cause: impl Into<String>, remedy: impl Into<String>) -> Fault {
    Fault::new("UpgradeRefused", cause, remedy)
}

/// A bootstrap config's spec as its control plane would write it for the version `to`.
pub(super) fn follow_version(spec: &Value, from: &str, to: &str, control_plane: bool) -> Value {
    let mut spec = spec.clone();
    if let Some(version) = spec.get_mut("version").filter(|version| *version == from) {
        *version = json!(to);
    }
    let has_gate = |text| parse(text).is_some_and(|version| GATE_MINORS.contains(&version.minor));
    let is_set = !spec["clusterConfiguration"]["featureGates"][GATE].is_null();
    let gate = match (has_gate(from), has_gate(to), is_set) {
        (false, true, false) if control_plane && spec.get("version").is_none() => json!(true),
        (true, false, true) if control_plane => Value::Null,
        _ => return spec,
    };
    let patch = json!({"clusterConfiguration": {"featureGates": {GATE: gate}}});
    json_patch::merge(&mut spec, &patch);
    for (parent, field) in [
        ("/clusterConfiguration", "featureGates"),
        ("", "clusterConfiguration"),
    ] {
        if let Some(Value::Object(fields)) = spec.pointer_mut(parent) {
            fields.retain(|name, value| name != field || *value != json!({}));
        }
    }
    spec
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_step_never_goes_back_or_skips_a_minor_release(
            from in (1..3u64, 30..35u64, 0..12u64),
            to in (1..3u64, 30..35u64, 0..12u64),
        ) {
            let text = |(major, minor, patch)| format!("v{major}.{minor}.{patch}");
            let allowed = to >= from && to.0 == from.0 && to.1 - from.1 <= 1;
            prop_assert_eq!(check_kubernetes(&text(from), &text(to)).is_ok(), allowed);
        }

        #[test]
        fn what_is_no_version_is_refused(text in "[^.]*(\\.[^.]*)?") {
            prop_assert!(check_kubernetes("v1.33.4", &text).is_err());
        }
    }

    #[test]
    fn a_distributions_own_build_number_may_change() {
        assert!(check_kubernetes("v1.34.3+k3s9", "v1.34.3+k3s10").is_ok());
        assert!(is_same_release("v1.34.3-vendor.1", "v1.34.3"));
        assert!(!is_same_release("v1.34.30", "v1.34.3"));
        assert!(!is_same_release("", ""));
    }

    #[test]
    fn the_feature_gate_comes_and_goes_with_the_versions_that_have_it() {
        let with = json!({"files": [], "clusterConfiguration": {"featureGates": {GATE: true}}});
        let without = json!({"files": []});
        assert_eq!(follow_version(&without, "v1.30.9", "v1.31.0", true), with);
        assert_eq!(follow_version(&with, "v1.33.4", "v1.34.3", true), with);
        assert_eq!(follow_version(&with, "v1.35.1", "v1.36.0", true), without);
        assert_eq!(
            follow_version(&without, "v1.30.9", "v1.31.0", false),
            without
        );
    }
}
