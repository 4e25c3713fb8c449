//! CAPKK's KKInstances. Each says which host a KKMachine has, and holds a copy of its login.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use keyway_api::names::KK_CLUSTER_NAME_LABEL;
use keyway_api::{Host, KKInstance, KKInstanceSpec};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inherit::listed;
use super::is_inherited;
use crate::context::Context;
use crate::meta::{annotation, has_finalizer, is_deleting, label};
use crate::runtime::{Cached, Group, Key, Reader, Task, is_race};

const FINALIZER: &str = "kkinstance.infrastructure.cluster.x-k8s.io";
/// On a KKInstance that has been written since its CRD lost the fields for a login.
const SCRUBBED: &str = "keyway.cluster.x-k8s.io/login-removed";

/// A KKInstance with CAPKK's label. The status is left out, since ours has other states.
#[derive(Resource, Clone, Debug, Default, Serialize, Deserialize)]
#[resource(inherit = KKInstance)]
#[serde(default)]
pub(crate) struct Instance {
    pub metadata: ObjectMeta,
    pub spec: KKInstanceSpec,
}

impl Instance {
    /// The name of its KKMachine. A restore may have lost it.
    pub(super) fn holder(&self) -> Option<&str> {
        let mut owners = self.owner_references().iter();
        let owner = owners.find(|owner| owner.kind == "KKMachine")?;
        Some(&owner.name)
    }

    /// Whether this is the machine that CAPKK installed, whatever the host is called now.
    pub(super) fn is_at(&self, host: &Host) -> bool {
        let own = [&self.spec.address, &self.spec.internal_address];
        [&host.address, &host.internal_address]
            .iter()
            .any(|address| !address.is_empty() && own.contains(address))
    }
}

impl Cached for Instance {
    const NAME: &'static str = "KKInstance";

    fn task(&self) -> Option<Task> {
        label(self, KK_CLUSTER_NAME_LABEL).map(|name| Task::Cluster(Key::of(self).sibling(name)))
    }

    fn groups(&self) -> Vec<Group<'_>> {
        let mut groups = vec![Group::All];
        groups.extend(label(self, KK_CLUSTER_NAME_LABEL).map(Group::OfCluster));
        groups.extend(self.holder().map(Group::HeldBy));
        groups
    }
}

/// Removes the login at once, and the whole object once its KKMachine no longer needs it.
pub(super) async fn retire(
    cx: &Context,
    reader: &Reader<'_>,
    instance: &Instance,
) -> kube::Result<()> {
    let key = Key::of(instance);
    let holder = instance.holder().map(|name| key.sibling(name));
    let machine = holder.and_then(|holder| cx.kk_machines.get(reader, &holder));
    let needed = machine
        .as_ref()
        .is_some_and(|machine| is_inherited(machine, true));
    let api = cx.inherited.api(&key.namespace);
    let unchanged = Preconditions {
        resource_version: instance.resource_version(),
        uid: instance.uid(),
    };
    if annotation(instance, SCRUBBED).is_none() || (!needed && has_finalizer(instance, FINALIZER)) {
        let mut finalizers = instance.finalizers().to_vec();
        finalizers.retain(|name| needed || name != FINALIZER);
        // The API server hides `spec.auth` already, but stores it until the next write.
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": unchanged.resource_version,
            "annotations": {SCRUBBED: "", "kubectl.kubernetes.io/last-applied-configuration": null},
            "managedFields": [{}],
            "finalizers": finalizers,
        }}));
        let written = api.patch(&key.name, &PatchParams::default(), &patch).await;
        return unless_raced(written);
    }
    // One whose KKMachine is missing stays, and keeps its host from others until that is restored.
    if needed || is_deleting(instance) || !(machine.is_some() || is_adopted(cx, reader, instance)) {
        return Ok(());
    }
    let once = DeleteParams::default().preconditions(unchanged);
    unless_raced(api.delete(&key.name, &once).await)
}

/// Whether the host of this name has an adopted node, for an instance that names no KKMachine.
fn is_adopted(cx: &Context, reader: &Reader<'_>, instance: &Instance) -> bool {
    let key = Key::of(instance);
    let host = label(instance, KK_CLUSTER_NAME_LABEL)
        .and_then(|kk_cluster| listed(cx, reader, &key.sibling(kk_cluster), &key.name));
    host.is_some_and(|host| host.spec.claim.as_ref().is_some_and(|claim| claim.adopted))
}

/// Whoever wrote first has woken the next reconcile.
fn unless_raced<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(error) if !is_race(&error) => Err(error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_in_a_state_that_only_capkk_has_can_be_read() {
        let stored = json!({
            "metadata": {"name": "a"},
            "spec": {"address": "192.0.2.1", "auth": {"password": "marker"}},
            "status": {"instanceState": "InPlaceUpgrading", "conditions": [{"type": "Ready"}]},
        });
        let instance: Instance = serde_json::from_value(stored).unwrap();
        assert_eq!(instance.spec.address, "192.0.2.1");
        assert!(!format!("{instance:?}").contains("marker"));
    }

    #[test]
    fn a_machine_is_known_by_either_address_and_never_by_an_empty_one() {
        let mut instance = Instance::default();
        instance.spec.address = "192.0.2.1".into();
        let host = |address: &str, internal: &str| Host {
            address: address.into(),
            internal_address: internal.into(),
            ..Host::default()
        };
        assert!(instance.is_at(&host("192.0.2.1", "")));
        assert!(instance.is_at(&host("a.example", "192.0.2.1")));
        assert!(!instance.is_at(&host("192.0.2.2", "")));
    }
}
