//! What of a change can be made in place. Cluster API replaces the Machine unless all of it can.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keyway_api::ContainerManager;
use keyway_api::names::{CONTROL_PLANE_LABEL, GROUP};
use serde_json::{Map, Value, json};

use crate::runtime::difference;
use crate::update::version::{check_step, follow_version, node_versions};

/// The names that one of the two hooks has for its objects.
pub(super) struct Shape {
    machine: &'static str,
    infrastructure: &'static str,
    bootstrap: &'static str,
    kind: &'static str,
    /// The way from each object to the spec that matters.
    spec: &'static str,
}

pub(super) const MACHINE: Shape = Shape {
    machine: "machine",
    infrastructure: "infrastructureMachine",
    bootstrap: "bootstrapConfig",
    kind: "KKMachine",
    spec: "/spec",
};

pub(super) const MACHINE_SET: Shape = Shape {
    machine: "machineSet",
    infrastructure: "infrastructureMachineTemplate",
    bootstrap: "bootstrapConfigTemplate",
    kind: "KKMachineTemplate",
    spec: "/spec/template/spec",
};

impl Shape {
    fn spec<'a>(&self, side: &'a Value, object: &str) -> &'a Value {
        side[object].pointer(self.spec).unwrap_or(&Value::Null)
    }

    pub fn is_ours(&self, side: &Value) -> bool {
        let object = &side[self.infrastructure];
        let version = object["apiVersion"].as_str().unwrap_or_default();
        object["kind"] == self.kind && version.split('/').next() == Some(GROUP)
    }

    /// The response's patches, by field: none if the versions cannot be reached in place.
    pub fn patches(&self, request: &Value) -> Map<String, Value> {
        let encode = |(object, patch): (&str, Value)| {
            let path = self.spec.rsplit('/').filter(|field| !field.is_empty());
            let patch = path.fold(patch, |inner, field| json!({field: inner}));
            let patch = BASE64_STANDARD.encode(patch.to_string());
            (
                format!("{object}Patch"),
                json!({"patchType": "JSONMergePatch", "patch": patch}),
            )
        };
        let covered = self.covered(&request["current"], &request["desired"]);
        covered.into_iter().flatten().map(encode).collect()
    }

    /// A merge patch for each spec that changes.
    fn covered(&self, current: &Value, desired: &Value) -> Option<Vec<(&'static str, Value)>> {
        let version = |side| self.spec(side, self.machine)["version"].as_str();
        let stated = |side| &self.spec(side, self.infrastructure)["containerManager"];
        let manager = |side| match stated(side) {
            Value::Null => Some(ContainerManager::default()),
            stated => serde_json::from_value(stated.clone()).ok(),
        };
        let (from, to) = (version(current)?, version(desired)?);
        let (old, new) = (manager(current)?, manager(desired)?);
        let is_possible = self.is_ours(current)
            && self.is_ours(desired)
            && (old.plugin(), &old.cri_socket) == (new.plugin(), &new.cri_socket)
            && check_step(&node_versions(from, &old), &node_versions(to, &new)).is_ok();
        if !is_possible {
            return None;
        }
        let control_plane =
            !current[self.machine]["metadata"]["labels"][CONTROL_PLANE_LABEL].is_null();
        let bootstrap = self.spec(current, self.bootstrap);
        let runtime = difference(stated(current), stated(desired));
        let patches = [
            (self.machine, (from != to).then(|| json!({"version": to}))),
            (
                self.infrastructure,
                runtime.map(|patch| json!({"containerManager": patch})),
            ),
            (
                self.bootstrap,
                difference(
                    bootstrap,
                    &follow_version(bootstrap, from, to, control_plane),
                ),
            ),
        ];
        Some(
            patches
                .into_iter()
                .filter_map(|(object, patch)| Some((object, patch?)))
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn side(shape: &Shape, version: &str, infrastructure: Value, bootstrap: Value) -> Value {
        let object = |spec| match shape.spec {
            "/spec" => json!({"spec": spec}),
            _ => json!({"spec": {"template": {"spec": spec}}}),
        };
        let mut ours = object(infrastructure);
        json_patch::merge(
            &mut ours,
            &json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": shape.kind}),
        );
        json!({
            shape.machine: object(json!({"version": version})),
            shape.infrastructure: ours,
            shape.bootstrap: object(bootstrap),
        })
    }

    /// Decides as Cluster API does: in place if the patches turn `current` into `desired`.
    fn is_in_place(shape: &Shape, mut current: Value, desired: Value) -> bool {
        for (field, answer) in shape.patches(&json!({"current": current, "desired": desired})) {
            let bytes = BASE64_STANDARD
                .decode(answer["patch"].as_str().unwrap())
                .unwrap();
            let object = &mut current[field.strip_suffix("Patch").unwrap()];
            json_patch::merge(object, &serde_json::from_slice(&bytes).unwrap());
        }
        current == desired
    }

    fn runtime(version: Option<&str>) -> Value {
        let manager = version
            .map(|version| json!({"containerManager": {"type": "containerd", "version": version}}));
        let mut spec = json!({"roles": ["worker"]});
        json_patch::merge(&mut spec, &manager.unwrap_or(json!({})));
        spec
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn versions_change_in_place_and_any_other_change_replaces(
            is_set in any::<bool>(),
            minor in 32..36u8,
            runtimes in prop::array::uniform2(prop::sample::select(vec![None, Some("1.7.24"), Some("2.2.7"), Some("2.2.10")])),
            other in prop::option::of(prop::sample::select(vec![
                (false, json!({"roles": ["storage"]})),
                (false, json!({"steps": [{"plugin": "sysctl"}]})),
                (false, json!({"repository": {"packages": ["socat"]}})),
                (false, json!({"containerManager": {"type": "docker"}})),
                (false, json!({"containerManager": {"criSocket": "unix:///other"}})),
                (true, json!({"files": [{"path": "/a"}]})),
                (true, json!({"clusterConfiguration": {"featureGates": {"Other": true}}})),
            ])),
        ) {
            let shape = if is_set { &MACHINE_SET } else { &MACHINE };
            let (mut infrastructure, mut bootstrap) = (runtime(runtimes[1]), json!({"format": "a"}));
            if let Some((is_bootstrap, patch)) = &other {
                json_patch::merge(if *is_bootstrap { &mut bootstrap } else { &mut infrastructure }, patch);
            }
            let current = side(shape, "v1.33.4", runtime(runtimes[0]), json!({"format": "a"}));
            let desired = side(shape, &format!("v1.{minor}.5"), infrastructure, bootstrap);
            let goes_back = runtimes[0].is_some_and(|old| old.starts_with('2')) && runtimes[1] == Some("1.7.24");
            let possible = (33..=34).contains(&minor) && !goes_back && other.is_none();
            prop_assert_eq!(is_in_place(shape, current, desired), possible);
        }
    }

    #[test]
    fn another_providers_machine_gets_no_patch() {
        let [mut current, mut desired] =
            ["v1.33.4", "v1.34.3"].map(|version| side(&MACHINE, version, json!({}), json!({})));
        assert!(is_in_place(&MACHINE, current.clone(), desired.clone()));
        for side in [&mut current, &mut desired] {
            side["infrastructureMachine"]["kind"] = json!("OtherMachine");
        }
        assert!(!is_in_place(&MACHINE, current, desired));
    }

    #[test]
    fn a_request_of_any_other_form_gets_no_patch() {
        for request in [
            json!(null),
            json!([1]),
            json!({"current": 1, "desired": {"machine": []}}),
        ] {
            assert!(MACHINE.patches(&request).is_empty());
        }
    }
}
