//! The labels and annotations that a control plane hands down.

use std::collections::BTreeMap;

use keyway_api::TemplateMetadata;
use keyway_api::names::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, WATCH_FILTER_LABEL};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Map, Value, json};

use crate::api::K3sControlPlane;
use crate::capi::MAX_LABEL_BYTES;

/// With it, Cluster API leaves a Machine that has lost its owner for us to adopt.
const NAME_LABEL: &str = "cluster.x-k8s.io/control-plane-name";
/// The names of the labels and annotations that were handed down, so that they can be taken back.
const HANDED_DOWN: &str = "keyway.cluster.x-k8s.io/handed-down";

/// What the Machines, their K3sConfigs and their infrastructure should have.
pub(super) fn handed_down(plane: &K3sControlPlane, cluster: &str) -> ObjectMeta {
    let TemplateMetadata {
        mut labels,
        mut annotations,
    } = plane.spec.machine_template.metadata.clone();
    if let Some(filter) = plane.labels().get(WATCH_FILTER_LABEL) {
        labels
            .entry(WATCH_FILTER_LABEL.into())
            .or_insert(filter.clone());
    }
    labels.insert(CLUSTER_NAME_LABEL.into(), cluster.into());
    labels.insert(CONTROL_PLANE_LABEL.into(), String::new());
    labels.insert(
        NAME_LABEL.into(),
        shortened(&plane.name_any(), MAX_LABEL_BYTES),
    );
    let names = [&labels, &annotations].map(|map| map.keys().collect::<Vec<_>>());
    let names = json!(names).to_string();
    annotations.insert(HANDED_DOWN.into(), names);
    ObjectMeta {
        labels: Some(labels),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    }
}

/// The start of an object's name, as a name again.
pub(super) fn shortened(name: &str, length: usize) -> String {
    name.get(..length)
        .unwrap_or(name)
        .trim_end_matches(['-', '.'])
        .into()
}

/// The merge patch of metadata from `present` to `wanted`. It leaves others' entries alone.
pub(super) fn changes(present: &ObjectMeta, wanted: &ObjectMeta) -> Map<String, Value> {
    let record = present
        .annotations
        .as_ref()
        .and_then(|all| all.get(HANDED_DOWN));
    let record = record.and_then(|text| serde_json::from_str::<[Vec<String>; 2]>(text).ok());
    let [labels, annotations] = record.unwrap_or_default();
    let parts = [
        ("labels", labels, &present.labels, &wanted.labels),
        (
            "annotations",
            annotations,
            &present.annotations,
            &wanted.annotations,
        ),
    ];
    let mut patch = Map::new();
    for (field, before, present, wanted) in parts {
        let mut entries: BTreeMap<&String, Option<&String>> =
            before.iter().map(|name| (name, None)).collect();
        entries.extend(
            wanted
                .iter()
                .flatten()
                .map(|(name, value)| (name, Some(value))),
        );
        entries.retain(|name, value| present.as_ref().and_then(|all| all.get(*name)) != *value);
        if !entries.is_empty() {
            patch.insert(field.into(), json!(entries));
        }
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_handed_down_is_taken_back() {
        let mut plane = K3sControlPlane::new("plane", Default::default());
        plane.spec.machine_template.metadata.labels = [("old".into(), "1".into())].into();
        let mut present = handed_down(&plane, "c");
        present
            .labels
            .as_mut()
            .unwrap()
            .insert("theirs".into(), "1".into());
        assert!(changes(&present, &handed_down(&plane, "c")).is_empty());

        plane.spec.machine_template.metadata.labels = [("new".into(), "2".into())].into();
        let patch = changes(&present, &handed_down(&plane, "c"));
        assert_eq!(patch["labels"], json!({"old": null, "new": "2"}));
    }
}
