//! How each kind is indexed, and which of its changes matter to others.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use keyway_api::capi::{Cluster, Machine};
use keyway_api::names::{CONTROL_PLANE_LABEL, PLUGIN_LABEL};
use keyway_api::{ClaimState, KKCluster, KKHost, KKMachine};
use keyway_model::Role;
use kube::core::{ObjectMeta, PartialObjectMeta};

use crate::meta::{PLUGIN_ERROR, annotation, cluster_name, is_deleting, label, same_but_status};
use crate::runtime::{Cached, Group, Key, Task};

pub(crate) type SecretMeta = PartialObjectMeta<Secret>;
pub(crate) type ConfigMapMeta = PartialObjectMeta<ConfigMap>;

impl Cached for Cluster {
    const NAME: &'static str = "Cluster";

    fn looks_like(&self, old: &Self) -> bool {
        same_but_status(self, old) && self.status == old.status
    }
}

impl Cached for Machine {
    const NAME: &'static str = "Machine";

    fn groups(&self) -> Vec<Group<'_>> {
        let counts = self.is_control_plane() && !is_deleting(self);
        counts
            .then_some(Group::ControlPlane(&self.spec.cluster_name))
            .into_iter()
            .collect()
    }

    fn looks_like(&self, old: &Self) -> bool {
        self.spec == old.spec
            && self.metadata.labels == old.metadata.labels
            && is_deleting(self) == is_deleting(old)
    }

    fn trim(&mut self) {
        self.metadata = ObjectMeta {
            labels: only(self.metadata.labels.as_ref(), CONTROL_PLANE_LABEL),
            deletion_timestamp: self.metadata.deletion_timestamp.take(),
            ..identity(&mut self.metadata)
        };
    }
}

impl Cached for KKCluster {
    const NAME: &'static str = "KKCluster";

    fn task(&self) -> Option<Task> {
        Some(Task::Cluster(Key::of(self)))
    }

    fn groups(&self) -> Vec<Group<'_>> {
        cluster_name(self)
            .map(Group::OfCluster)
            .into_iter()
            .collect()
    }

    fn looks_like(&self, old: &Self) -> bool {
        same_but_status(self, old)
    }
}

impl Cached for KKMachine {
    const NAME: &'static str = "KKMachine";

    fn task(&self) -> Option<Task> {
        Some(Task::Machine(Key::of(self)))
    }

    fn groups(&self) -> Vec<Group<'_>> {
        let Some(cluster) = cluster_name(self) else {
            return Vec::new();
        };
        let named = [
            (self.spec.container_manager.plugin(), Role::Runtime),
            (&self.spec.repository.type_, Role::Repository),
        ];
        let steps = self
            .spec
            .steps
            .iter()
            .map(|step| (step.plugin.as_str(), Role::Step));
        let used = named
            .into_iter()
            .chain(steps)
            .filter(|(plugin, _)| !plugin.is_empty());
        used.map(|(plugin, role)| Group::Uses(cluster, plugin, role))
            .collect()
    }

    fn looks_like(&self, old: &Self) -> bool {
        same_but_status(self, old)
    }
}

impl Cached for KKHost {
    const NAME: &'static str = "KKHost";

    fn task(&self) -> Option<Task> {
        Some(Task::Host(Key::of(self)))
    }

    fn groups(&self) -> Vec<Group<'_>> {
        let mut groups = vec![Group::All];
        match &self.spec.claim {
            None if !is_deleting(self) => groups.push(Group::Free),
            Some(claim) if claim.state == ClaimState::Claimed => {
                groups.extend([
                    Group::HeldBy(&claim.machine),
                    Group::OfCluster(&claim.cluster),
                ]);
                let id = self
                    .status
                    .as_ref()
                    .map(|status| status.machine_id.as_str());
                groups.extend(id.filter(|id| !id.is_empty()).map(Group::MachineId));
            }
            Some(claim) if claim.state == ClaimState::Dirty => {
                groups.extend([
                    Group::OwedBy(&claim.machine),
                    Group::OfCluster(&claim.cluster),
                ]);
            }
            Some(claim) if !is_deleting(self) => groups.push(Group::LeftBy(&claim.owner)),
            _ => {}
        }
        groups
    }

    fn looks_like(&self, old: &Self) -> bool {
        same_but_status(self, old)
    }

    fn is_reshaped(&self, old: &Self) -> bool {
        self.spec.host != old.spec.host
            || self.metadata.labels != old.metadata.labels
            || self.metadata.owner_references != old.metadata.owner_references
    }
}

impl Cached for SecretMeta {
    const NAME: &'static str = "Secret";

    fn trim(&mut self) {
        self.types = None;
        self.metadata = identity(&mut self.metadata);
    }
}

impl Cached for ConfigMapMeta {
    const NAME: &'static str = "ConfigMap";

    fn task(&self) -> Option<Task> {
        let ours = label(self, PLUGIN_LABEL).or(annotation(self, PLUGIN_ERROR));
        ours.map(|_| Task::ConfigMap(Key::of(self)))
    }

    fn groups(&self) -> Vec<Group<'_>> {
        label(self, PLUGIN_LABEL)
            .into_iter()
            .flat_map(|name| [Group::All, Group::Plugin(name)])
            .collect()
    }

    fn is_reshaped(&self, _old: &Self) -> bool {
        true
    }

    fn trim(&mut self) {
        self.types = None;
        self.metadata = ObjectMeta {
            labels: only(self.metadata.labels.as_ref(), PLUGIN_LABEL),
            annotations: only(self.metadata.annotations.as_ref(), PLUGIN_ERROR),
            uid: self.metadata.uid.take(),
            ..identity(&mut self.metadata)
        };
    }
}

fn identity(meta: &mut ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        name: meta.name.take(),
        namespace: meta.namespace.take(),
        resource_version: meta.resource_version.take(),
        ..ObjectMeta::default()
    }
}

fn only(
    entries: Option<&BTreeMap<String, String>>,
    name: &str,
) -> Option<BTreeMap<String, String>> {
    Some(BTreeMap::from([(
        name.to_owned(),
        entries?.get(name)?.clone(),
    )]))
}
