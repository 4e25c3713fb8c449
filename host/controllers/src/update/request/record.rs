//! Writes a version that the nodes already have into Cluster API's objects, with no rollout.
//!
//! An owner that saw its own version differ from a Machine's would replace that Machine. So owners
//! are paused for the moment, by an annotation whose value tells our pause from a user's.

use std::time::Duration;

use keyway_api::capi::{self, Cluster};
use keyway_api::names::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, PAUSED_ANNOTATION};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::context::Context;
use crate::job::api_fault;
use crate::meta::{annotation, is_deleting};
use crate::report::Report;
use crate::runtime::{Group, Key, Next, difference, merge_params};
use crate::update::version::{follow_version, is_older, is_same_release};

const OUR_PAUSE: &str = "keyway-in-place-upgrade";
const RECORDING: &str = "RecordingVersion";
/// Time for the caches of Cluster API's managers, which nothing outside them can watch.
const SETTLE: Duration = Duration::from_secs(2);
const SETTLE_ROUNDS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    ControlPlane,
    Workers,
}

/// An object of any kind, as it was last seen.
struct Found {
    api: Api<DynamicObject>,
    object: DynamicObject,
}

impl Found {
    /// The spec that has the version: a MachineSet's and a MachineDeployment's is their template's.
    fn machine_spec(&self) -> &Value {
        let spec = &self.object.data["spec"];
        spec.pointer("/template/spec").unwrap_or(spec)
    }

    fn version(&self) -> &str {
        self.machine_spec()["version"].as_str().unwrap_or_default()
    }

    fn lacks(&self, version: &str) -> bool {
        !self.version().is_empty()
            && self.version() != version
            && !is_older(version, self.version())
    }

    fn pause(&self) -> Option<&str> {
        annotation(&self.object, PAUSED_ANNOTATION)
    }

    /// Whether its controller, if it has such a condition, has seen the object paused as it is now.
    fn rests(&self) -> bool {
        let conditions = self.object.data["status"]["conditions"].as_array();
        let paused = conditions
            .into_iter()
            .flatten()
            .find(|condition| condition["type"] == "Paused");
        paused.is_none_or(|paused| {
            let seen = paused["observedGeneration"].as_i64();
            paused["status"] == "True"
                && (seen.is_none() || seen == self.object.metadata.generation)
        })
    }

    async fn patch(&mut self, patch: Value) -> kube::Result<()> {
        let name = self.object.name_any();
        self.object = self
            .api
            .patch(&name, &merge_params(), &Patch::Merge(patch))
            .await?;
        Ok(())
    }

    /// It fails if a user's pause may have come in between.
    async fn set_pause(&mut self, value: Option<&str>) -> kube::Result<()> {
        let seen = self.object.resource_version();
        self.patch(json!({"metadata": {"resourceVersion": seen, "annotations": {PAUSED_ANNOTATION: value}}})).await
    }

    async fn set_version(&mut self, version: &str) -> kube::Result<()> {
        let spec = match self.object.data.pointer("/spec/template/spec") {
            Some(_) => json!({"template": {"spec": {"version": version}}}),
            None => json!({"version": version}),
        };
        self.patch(json!({"spec": spec})).await
    }
}

pub(super) struct Recorder<'a> {
    cx: &'a Context,
    cluster: &'a Cluster,
    key: Key,
    version: &'a str,
}

impl<'a> Recorder<'a> {
    pub fn new(cx: &'a Context, cluster: &'a Cluster, version: &'a str) -> Self {
        let key = Key::of(cluster);
        Self {
            cx,
            cluster,
            key,
            version,
        }
    }

    /// Returns what it waits for, or `None` once it is done. It may be cut off at any point.
    pub async fn record(&self, part: Part) -> kube::Result<Option<Report>> {
        let (mut owners, machines) = (self.owners(part).await?, self.machines(part).await?);
        if let Some(report) = self.newcomer(&machines) {
            return self.resume(owners).await.map(|()| Some(report));
        }
        if owners
            .iter()
            .chain(&machines)
            .any(|found| found.lacks(self.version))
        {
            for owner in owners.iter_mut().filter(|owner| owner.pause().is_none()) {
                owner.set_pause(Some(OUR_PAUSE)).await?;
            }
            if let Some(report) = self.settle(part).await? {
                return Ok(Some(report));
            }
            let machines = self.machines(part).await?;
            if let Some(report) = self.newcomer(&machines) {
                return Ok(Some(report));
            }
            for mut machine in machines
                .into_iter()
                .filter(|found| found.lacks(self.version))
            {
                self.follow_in_bootstrap_config(&machine, part).await?;
                machine.set_version(self.version).await?;
            }
            for owner in owners.iter_mut().filter(|owner| owner.lacks(self.version)) {
                owner.set_version(self.version).await?;
            }
        }
        if owners.iter().any(|owner| owner.pause() == Some(OUR_PAUSE)) {
            if let Some(report) = self.settle(part).await? {
                return Ok(Some(report));
            }
            self.resume(self.owners(part).await?).await?;
        }
        Ok(None)
    }

    /// Ends the pauses that an upgrade which was called off may have left.
    pub async fn resume_all(&self) -> kube::Result<()> {
        self.resume(self.owners(Part::ControlPlane).await?).await?;
        self.resume(self.owners(Part::Workers).await?).await
    }

    async fn resume(&self, owners: Vec<Found>) -> kube::Result<()> {
        for mut owner in owners
            .into_iter()
            .filter(|owner| owner.pause() == Some(OUR_PAUSE))
        {
            owner.set_pause(None).await?;
        }
        Ok(())
    }

    async fn settle(&self, part: Part) -> kube::Result<Option<Report>> {
        let mut restless = None;
        for _ in 0..SETTLE_ROUNDS {
            sleep(SETTLE).await;
            let mut paused = self
                .owners(part)
                .await?
                .into_iter()
                .filter(|owner| owner.pause().is_some());
            restless = paused.find(|owner| !owner.rests());
            if restless.is_none() {
                break;
            }
        }
        Ok(restless.map(|owner| {
            let name = owner.object.name_any();
            Report::pending(
                RECORDING,
                format!("waiting for Cluster API to see that {name} is paused"),
            )
        }))
    }

    /// A Machine whose node is yet to be made or adopted, and then upgraded. One that has no host
    /// and was never a node will simply be installed with the new version.
    fn newcomer(&self, machines: &[Found]) -> Option<Report> {
        let is_ready = |machine: &&Found| {
            let spec = machine.machine_spec();
            let name = spec["infrastructureRef"]["name"]
                .as_str()
                .unwrap_or_default();
            let hosts = self
                .cx
                .hosts
                .peek_group(&Group::HeldBy(name).beside(&self.key));
            match hosts.iter().flat_map(|host| &host.spec.claim).next() {
                Some(claim) => is_same_release(&claim.installed.versions.kubernetes, self.version),
                None => spec["providerID"].is_null(),
            }
        };
        let mut behind = machines
            .iter()
            .filter(|machine| machine.lacks(self.version));
        let name = behind.find(|machine| !is_ready(machine))?.object.name_any();
        let message = format!(
            "Machine {name} has no node that can be upgraded yet. To fix: wait for it, or delete it"
        );
        Some(Report::pending(RECORDING, message))
    }

    async fn follow_in_bootstrap_config(&self, machine: &Found, part: Part) -> kube::Result<()> {
        let reference = machine.machine_spec()["bootstrap"]["configRef"].clone();
        let reference = serde_json::from_value(reference).unwrap_or_default();
        if part == Part::ControlPlane
            && let Some(mut config) = self.referent(&reference).await?
        {
            let spec = &config.object.data["spec"];
            let followed = follow_version(spec, machine.version(), self.version, true);
            if let Some(patch) = difference(spec, &followed) {
                config.patch(json!({"spec": patch})).await?;
            }
        }
        Ok(())
    }

    async fn owners(&self, part: Part) -> kube::Result<Vec<Found>> {
        if part == Part::ControlPlane {
            let found = self.referent(&self.cluster.spec.control_plane_ref).await?;
            return Ok(found.into_iter().collect());
        }
        let mut owners = self.list("MachineSet", "").await?;
        // The empty ones are a MachineDeployment's history.
        owners.retain(|set| {
            set.object.data["spec"]["replicas"] != 0 || set.pause() == Some(OUR_PAUSE)
        });
        owners.extend(self.list("MachineDeployment", "").await?);
        Ok(owners)
    }

    async fn machines(&self, part: Part) -> kube::Result<Vec<Found>> {
        let not = if part == Part::Workers { "!" } else { "" };
        let mut machines = self
            .list("Machine", &format!(",{not}{CONTROL_PLANE_LABEL}"))
            .await?;
        machines.retain(|machine| !is_deleting(&machine.object));
        Ok(machines)
    }

    /// The cluster's objects of one of Cluster API's kinds that stand for KKMachines.
    async fn list(&self, kind: &str, more_labels: &str) -> kube::Result<Vec<Found>> {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(capi::GROUP, capi::VERSION, kind));
        let api = self.api(&resource);
        let labels = format!("{CLUSTER_NAME_LABEL}={}{more_labels}", self.key.name);
        let objects = api.list(&ListParams::default().labels(&labels)).await?;
        let all = objects.into_iter().map(|object| Found {
            api: api.clone(),
            object,
        });
        let is_ours = |found: &Found| {
            let kind = found.machine_spec()["infrastructureRef"]["kind"].as_str();
            matches!(kind, Some("KKMachine" | "KKMachineTemplate"))
        };
        Ok(all.filter(is_ours).collect())
    }

    async fn referent(&self, reference: &capi::Reference) -> kube::Result<Option<Found>> {
        if reference.name.is_empty() {
            return Ok(None);
        }
        let group = kube::discovery::group(&self.cx.client, &reference.api_group).await?;
        let Some((resource, _)) = group.recommended_kind(&reference.kind) else {
            return Ok(None);
        };
        let api = self.api(&resource);
        let object = api.get_opt(&reference.name).await?;
        Ok(object.map(|object| Found { api, object }))
    }

    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.cx.client.clone(), &self.key.namespace, resource)
    }
}

/// What to show while a write fails.
pub(super) fn trouble(error: &kube::Error) -> Report {
    match crate::runtime::is_race(error) {
        true => Report::pending(
            RECORDING,
            "writing the new version into Cluster API's objects",
        ),
        false => api_fault("write the new version into Cluster API's objects", error).into(),
    }
}

/// Nothing wakes a reconcile for what a recording waits for.
pub(super) fn retry(report: &Report) -> Next {
    (report.reason == RECORDING).then(|| Instant::now() + SETTLE * 5)
}
