//! How each kind is indexed, and which of its changes matter to others.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use keyway_api::capi::{Cluster, Machine, MachineDeployment};
use keyway_api::names::{CONTROL_PLANE_LABEL, LOGIN_FINALIZER, PLUGIN_LABEL};
use keyway_api::{ClaimState, KKCluster, KKHost, KKMachine, KKMachineTemplate};
use keyway_jobs::{login_secret_names, secret_names};
use keyway_model::Role;
use kube::core::{ObjectMeta, PartialObjectMeta};

use crate::meta::{
    AUTOSCALED, DELETE_FOR_MOVE, EXCLUDE_DRAINING, MOVE_LABEL, OURS, PENDING_HOOKS, PLUGIN_ERROR,
    annotation, cluster_name, has_finalizer, is_deleting, label, same_but_status,
};
use crate::runtime::{Cached, Group, Key, Task};

pub(crate) type SecretMeta = PartialObjectMeta<Secret>;
pub(crate) type ConfigMapMeta = PartialObjectMeta<ConfigMap>;

impl Cached for Cluster {
    const NAME: &'static str = "Cluster";

    fn groups(&self) -> Vec<Group<'_>> {
        vec![Group::All]
    }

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
            && self.status == old.status
            && self.metadata.labels == old.metadata.labels
            && self.metadata.annotations == old.metadata.annotations
            && is_deleting(self) == is_deleting(old)
    }

    fn trim(&mut self) {
        self.metadata = ObjectMeta {
            labels: only(self.metadata.labels.as_ref(), &[CONTROL_PLANE_LABEL]),
            annotations: only(
                self.metadata.annotations.as_ref(),
                &[PENDING_HOOKS, EXCLUDE_DRAINING],
            ),
            deletion_timestamp: self.metadata.deletion_timestamp.take(),
            ..identity(&mut self.metadata)
        };
    }
}

impl Cached for MachineDeployment {
    const NAME: &'static str = "MachineDeployment";

    fn groups(&self) -> Vec<Group<'_>> {
        let template = &self.spec.template.spec.infrastructure_ref;
        let ours = template.kind == "KKMachineTemplate";
        ours.then_some(Group::MadeFrom(&template.name))
            .into_iter()
            .collect()
    }

    fn looks_like(&self, old: &Self) -> bool {
        self.spec == old.spec && self.metadata.annotations == old.metadata.annotations
    }

    fn trim(&mut self) {
        self.metadata = ObjectMeta {
            annotations: only(self.metadata.annotations.as_ref(), &[AUTOSCALED]),
            ..identity(&mut self.metadata)
        };
    }
}

impl Cached for KKMachineTemplate {
    const NAME: &'static str = "KKMachineTemplate";

    fn task(&self) -> Option<Task> {
        Some(Task::Template(Key::of(self)))
    }
}

impl Cached for KKCluster {
    const NAME: &'static str = "KKCluster";

    fn task(&self) -> Option<Task> {
        Some(Task::Cluster(Key::of(self)))
    }

    fn groups(&self) -> Vec<Group<'_>> {
        let config_maps = self
            .spec
            .plugins
            .iter()
            .map(|entry| entry.config_map.as_str());
        let mut groups = vec![Group::All];
        groups.extend(cluster_name(self).map(Group::OfCluster));
        groups.extend(
            login_secret_names(&self.spec.nodes.auth)
                .into_iter()
                .map(Group::LogsInWith),
        );
        groups.extend(secret_names(&self.spec).into_iter().map(Group::ReadsSecret));
        groups.extend(
            config_maps
                .filter(|name| !name.is_empty())
                .map(Group::ReadsConfigMap),
        );
        groups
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
        let inherited = crate::takeover::group(self);
        let Some(cluster) = cluster_name(self) else {
            return inherited.into_iter().collect();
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
            .chain(inherited)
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
        let mut logins = login_secret_names(&self.spec.host.auth);
        logins.extend(
            self.spec
                .claim
                .iter()
                .flat_map(|claim| login_secret_names(&claim.auth)),
        );
        let mut groups = vec![Group::All];
        groups.extend(logins.iter().copied().map(Group::LogsInWith));
        match &self.spec.claim {
            None if !is_deleting(self) => groups.push(Group::Free),
            Some(claim) if claim.state == ClaimState::Claimed => {
                groups.extend([
                    Group::HeldBy(&claim.machine),
                    Group::OfCluster(&claim.cluster),
                ]);
                if let Some(change) = &claim.installed.change {
                    groups.push(Group::Changing(&claim.cluster));
                    groups.extend(change.failed.then_some(Group::Stalled(&claim.cluster)));
                }
                groups.extend(logins.into_iter().map(Group::HeldWith));
                let id = self
                    .status
                    .as_ref()
                    .map(|status| status.machine_id.as_str());
                groups.extend(id.filter(|id| !id.is_empty()).map(Group::MachineId));
            }
            Some(claim) if claim.state == ClaimState::Dirty => {
                groups.extend(logins.into_iter().map(Group::DirtyWith));
                groups.extend([
                    Group::Dirty,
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
            || self.spec.maintenance != old.spec.maintenance
            || self.metadata.labels != old.metadata.labels
            || self.metadata.owner_references != old.metadata.owner_references
    }
}

impl Cached for SecretMeta {
    const NAME: &'static str = "Secret";

    fn task(&self) -> Option<Task> {
        let marked = label(self, MOVE_LABEL) == Some(OURS) || has_finalizer(self, LOGIN_FINALIZER);
        marked.then(|| Task::Secret(Key::of(self)))
    }

    fn trim(&mut self) {
        self.types = None;
        self.metadata = ObjectMeta {
            labels: only(self.metadata.labels.as_ref(), &[MOVE_LABEL]),
            annotations: only(self.metadata.annotations.as_ref(), &[DELETE_FOR_MOVE]),
            finalizers: self.metadata.finalizers.take(),
            deletion_timestamp: self.metadata.deletion_timestamp.take(),
            ..identity(&mut self.metadata)
        };
    }
}

impl Cached for ConfigMapMeta {
    const NAME: &'static str = "ConfigMap";

    fn task(&self) -> Option<Task> {
        let marked = label(self, MOVE_LABEL).filter(|value| *value == OURS);
        let ours = label(self, PLUGIN_LABEL)
            .or(annotation(self, PLUGIN_ERROR))
            .or(marked);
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
            labels: only(self.metadata.labels.as_ref(), &[PLUGIN_LABEL, MOVE_LABEL]),
            annotations: only(self.metadata.annotations.as_ref(), &[PLUGIN_ERROR]),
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
    names: &[&str],
) -> Option<BTreeMap<String, String>> {
    let kept = names
        .iter()
        .filter_map(|name| Some(((*name).to_owned(), entries?.get(*name)?.clone())));
    Some(kept.collect::<BTreeMap<_, _>>()).filter(|kept| !kept.is_empty())
}
