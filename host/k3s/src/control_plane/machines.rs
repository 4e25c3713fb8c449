//! A control plane's Machines: read, kept in step, made and let go.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use keyway_api::meta::is_deleting;
use keyway_api::names::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL};
use keyway_api::{capi, conditions};
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::Pass;
use super::facts::{Server, Stage};
use super::infrastructure::{Foreign, instance_kind};
use super::metadata::{changes, handed_down, shortened};
use crate::api::{Datastore, K3sConfig, ReadinessGate, parse_version, release};
use crate::capi::Machine;
use crate::context::{Result, patch_with};

/// On a Machine: whether it is a healthy member of etcd.
pub(super) const MEMBER_HEALTHY: &str = "EtcdMemberHealthy";
/// On a Machine: false once a MachineHealthCheck has handed it to us.
pub(super) const REMEDIATED: &str = "OwnerRemediated";
const HOOKS: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io";
/// Keeps a deleted Machine running until its member has left etcd.
const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/k3s-etcd-member";
const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";
/// How long after its creation a Machine with no Node is taken to be on its way into etcd.
const JOINING: SignedDuration = SignedDuration::from_mins(10);
/// With its random ending, a Machine's name is short enough for a label and a host name.
const MAX_STEM_BYTES: usize = 57;

impl Pass<'_> {
    pub fn selector(&self) -> String {
        format!(
            "{CLUSTER_NAME_LABEL}={},{CONTROL_PLANE_LABEL}",
            self.cluster.name_any()
        )
    }

    /// Ours, and those that have lost their owner in a restore. Oldest first.
    pub async fn machines(&self) -> Result<Vec<Machine>> {
        let labelled = ListParams::default().labels(&self.selector());
        let mut machines = self
            .cx
            .beside::<Machine>(self.plane)
            .list(&labelled)
            .await?
            .items;
        machines.retain(|machine| {
            let mut controllers = machine
                .owner_references()
                .iter()
                .filter(|owner| owner.controller == Some(true));
            machine.spec.bootstrap.config_ref.kind == K3sConfig::kind(&())
                && controllers.all(|owner| Some(&owner.uid) == self.plane.metadata.uid.as_ref())
        });
        machines.sort_by_key(|machine| (machine.creation_timestamp(), machine.name_any()));
        Ok(machines)
    }

    /// Gives a Machine what needs no rollout, and tells what else differs from the spec.
    pub async fn keep_in_step(&self, machine: &mut Machine) -> Result<Vec<&'static str>> {
        let spec = &self.plane.spec;
        let config = self
            .cx
            .beside::<K3sConfig>(machine)
            .get_opt(&machine.spec.bootstrap.config_ref.name)
            .await?;
        let infrastructure =
            Foreign::get(self.cx, &self.namespace(), &machine.spec.infrastructure_ref).await?;
        if !is_deleting(machine) {
            let wanted = handed_down(self.plane, &self.cluster.name_any());
            if let Some(patch) = self.machine_changes(machine, &wanted) {
                *machine = self.cx.patch(machine, patch).await?;
            }
            if let Some(config) = &config {
                hand_down(&self.cx.beside::<K3sConfig>(config), config, &wanted).await?;
            }
            if let Some(Foreign { api, object }) = &infrastructure {
                hand_down(api, object, &wanted).await?;
            }
        }
        let template = spec.machine_template.infrastructure();
        let is_overdue = |time: Timestamp| time <= Timestamp::now() && created(machine) < time;
        let differences = [
            (
                "the version",
                release(&machine.spec.version) != release(&spec.version),
            ),
            (
                "k3sConfigSpec",
                config.is_some_and(|config| config.spec != spec.server_config()),
            ),
            (
                "the infrastructure's template",
                infrastructure.is_some_and(|it| it.differs_from(&template)),
            ),
            (
                "rollout.after",
                spec.rollout_time().is_some_and(|time| is_overdue(time.0)),
            ),
        ];
        Ok(differences
            .into_iter()
            .filter_map(|(what, differs)| differs.then_some(what))
            .collect())
    }

    fn machine_changes(&self, machine: &Machine, wanted: &ObjectMeta) -> Option<Value> {
        let mut metadata = changes(&machine.metadata, wanted);
        if !machine.annotations().contains_key(HOOK) {
            metadata.entry("annotations").or_insert(json!({}))[HOOK] = json!("");
        }
        let owner = self.owner();
        if !machine
            .owner_references()
            .iter()
            .any(|other| other.uid == owner.uid)
        {
            metadata.insert("ownerReferences".into(), json!([owner]));
        }
        let template = &self.plane.spec.machine_template;
        let in_step = machine.spec.deletion == template.deletion()
            && machine.spec.readiness_gates == self.readiness_gates()
            && machine.spec.taints == template.spec.taints;
        (!in_step || !metadata.is_empty())
            .then(|| json!({"metadata": metadata, "spec": self.shared_spec()}))
    }

    /// The fields that change without a rollout. Those that are not set are null.
    fn shared_spec(&self) -> Value {
        let template = &self.plane.spec.machine_template;
        let (deletion, gates, taints) = (
            template.deletion(),
            self.readiness_gates(),
            &template.spec.taints,
        );
        json!({
            "deletion": {
                "nodeDrainTimeoutSeconds": deletion.node_drain_timeout_seconds,
                "nodeVolumeDetachTimeoutSeconds": deletion.node_volume_detach_timeout_seconds,
                "nodeDeletionTimeoutSeconds": deletion.node_deletion_timeout_seconds,
            },
            "readinessGates": (!gates.is_empty()).then_some(gates),
            "taints": (!taints.is_empty()).then_some(taints),
        })
    }

    fn readiness_gates(&self) -> Vec<ReadinessGate> {
        let mut gates = self
            .plane
            .spec
            .machine_template
            .spec
            .readiness_gates
            .clone();
        if self.datastore() == Datastore::Etcd
            && gates
                .iter()
                .all(|gate| gate.condition_type != MEMBER_HEALTHY)
        {
            gates.push(ReadinessGate {
                condition_type: MEMBER_HEALTHY.into(),
                ..ReadinessGate::default()
            });
        }
        gates
    }

    /// Makes a Machine with its infrastructure and its K3sConfig, and gives their name.
    pub async fn create(&self, template: &Foreign, failure_domain: Option<&str>) -> Result<String> {
        let stem = shortened(&self.plane.name_any(), MAX_STEM_BYTES);
        let name = format!("{stem}-{:05x}", rand::random::<u32>() >> 12);
        // Cluster API makes the Machine their controller, once there is one.
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            owner_references: self.plane.owner_ref(&()).map(|owner| vec![owner]),
            ..handed_down(self.plane, &self.cluster.name_any())
        };
        let reference = self.plane.spec.machine_template.infrastructure();
        let infrastructure = template
            .instantiate(self.cx, &reference, metadata.clone())
            .await?;
        let created = self.create_machine(metadata, failure_domain).await;
        // Only after a refusal is it certain that there is no Machine.
        if matches!(&created, Err(kube::Error::Api(status)) if status.code < 500 && status.code != 409)
        {
            let now = DeleteParams::default();
            let configs = self.cx.beside::<K3sConfig>(self.plane);
            // What is left behind does nothing, and goes with the control plane.
            let _ = tokio::join!(
                infrastructure.api.delete(&name, &now),
                configs.delete(&name, &now)
            );
        }
        created?;
        Ok(name)
    }

    async fn create_machine(
        &self,
        mut metadata: ObjectMeta,
        failure_domain: Option<&str>,
    ) -> kube::Result<()> {
        let (plane, params) = (&self.plane.spec, PostParams::default());
        let config = K3sConfig {
            metadata: metadata.clone(),
            spec: plane.server_config(),
            status: None,
        };
        self.cx.beside(self.plane).create(&params, &config).await?;

        let template = plane.machine_template.infrastructure();
        let mut spec = self.shared_spec();
        spec["clusterName"] = json!(self.cluster.name_any());
        spec["version"] = json!(parse_version(&plane.version).map(|version| format!("v{version}")));
        spec["failureDomain"] = json!(failure_domain);
        spec["bootstrap"]["configRef"] = json!({"apiGroup": K3sConfig::group(&()), "kind": K3sConfig::kind(&()), "name": metadata.name});
        spec["infrastructureRef"] = json!({"apiGroup": template.api_group, "kind": instance_kind(&template), "name": metadata.name});
        metadata.owner_references = Some(vec![self.owner()]);
        metadata
            .annotations
            .get_or_insert_default()
            .insert(HOOK.into(), String::new());
        let kind = ApiResource::erase::<capi::Machine>(&());
        let machine = DynamicObject {
            metadata,
            ..DynamicObject::new("", &kind).data(json!({"spec": spec}))
        };
        let machines = Api::namespaced_with(self.cx.client.clone(), &self.namespace(), &kind);
        machines.create(&params, &machine).await.map(drop)
    }

    pub async fn delete(&self, machine: &Machine) -> Result<()> {
        let machines = self.cx.beside::<Machine>(machine);
        machines
            .delete(&machine.name_any(), &DeleteParams::default())
            .await?;
        Ok(())
    }

    /// Takes our hook off.
    pub async fn release(&self, machine: &Machine) -> Result<()> {
        if machine.annotations().contains_key(HOOK) {
            self.cx
                .patch(machine, json!({"metadata": {"annotations": {HOOK: null}}}))
                .await?;
        }
        Ok(())
    }
}

async fn hand_down<K>(api: &Api<K>, object: &K, wanted: &ObjectMeta) -> Result<()>
where
    K: Resource + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    let metadata = changes(object.meta(), wanted);
    if !metadata.is_empty() {
        patch_with(api, object.meta(), json!({"metadata": metadata})).await?;
    }
    Ok(())
}

fn created(machine: &Machine) -> Timestamp {
    machine
        .creation_timestamp()
        .map(|time| time.0)
        .unwrap_or_default()
}

/// What a Machine means for the next step.
pub(super) fn server(machine: &Machine, outdated: bool) -> Server {
    let (annotations, conditions) = (machine.annotations(), &machine.status.conditions);
    let is_at_hooks = conditions::find(conditions, "Deleting")
        .is_some_and(|it| it.reason == "WaitingForPreTerminateHook");
    // Others' hooks go first, since they may need the server.
    let is_last_hook = annotations
        .keys()
        .all(|name| name == HOOK || !name.starts_with(HOOKS));
    Server {
        name: machine.name_any(),
        failure_domain: machine.spec.failure_domain.clone(),
        stage: match (is_deleting(machine), annotations.contains_key(HOOK)) {
            (false, _) => Stage::Running,
            (true, false) => Stage::Released,
            (true, true) if is_at_hooks && is_last_hook => Stage::Held,
            (true, true) => Stage::Draining,
        },
        outdated,
        condemned: conditions::is(conditions, "HealthCheckSucceeded", false)
            && conditions::is(conditions, REMEDIATED, false),
        marked: annotations.contains_key(DELETE_FIRST),
        registered: machine.status.node_ref.is_some(),
        may_be_joining: machine.status.node_ref.is_none()
            && machine.spec.bootstrap.data_secret_name.is_some()
            && Timestamp::now().duration_since(created(machine)) < JOINING,
    }
}
