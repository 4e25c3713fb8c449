//! The control-plane provider.
//!
//! Each turn reads the Machines and the Nodes afresh, past every cache, and takes at most one step.
//! So no decision can miss the step before it, and nothing is kept in memory that a restart could lose.

mod advance;
mod decide;
mod facts;
mod infrastructure;
mod kubeconfig;
mod machines;
mod metadata;
mod status;
#[cfg(test)]
mod tests;
mod workload;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use keyway_api::capi::Cluster;
use keyway_api::conditions::set_paused;
use keyway_api::meta::{self, is_deleting, owner};
use keyway_api::names::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL};
use kube::api::ListParams;
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Client, Resource, ResourceExt};
use serde_json::json;

use self::advance::Progress;
use self::status::{AVAILABLE, DELETING, SETTLED};
use crate::api::{Datastore, K3sControlPlane, K3sControlPlaneStatus};
use crate::capi::{Machine, is_paused};
use crate::condition::{Conditions, Why};
use crate::context::{Context, Error, Result, SOON, Scope, log, retry};

const FINALIZER: &str = "k3s.controlplane.cluster.x-k8s.io";
/// How often a settled control plane's servers are looked at.
const HEARTBEAT: Duration = Duration::from_secs(30);

/// One turn for one control plane.
struct Pass<'a> {
    cx: &'a Context,
    plane: &'a K3sControlPlane,
    cluster: &'a Cluster,
}

/// Runs the control-plane provider for ever.
pub async fn run(client: Client, scope: Scope) {
    let its_plane = |cluster: Cluster| {
        let reference = &cluster.spec.control_plane_ref;
        let plane = ObjectRef::new(&reference.name).within(&cluster.namespace()?);
        (reference.kind == K3sControlPlane::kind(&())).then_some(plane)
    };
    let all = watcher::Config::default();
    scope
        .controller::<K3sControlPlane>(&client)
        .owns(
            scope.api::<Machine>(&client),
            all.clone().labels(CONTROL_PLANE_LABEL),
        )
        .watches(scope.api(&client), all, its_plane)
        .run(
            reconcile,
            retry,
            Context::new(client, "keyway-k3s-control-plane"),
        )
        .for_each(log)
        .await;
}

async fn reconcile(cached: Arc<K3sControlPlane>, cx: Arc<Context>) -> Result<Action> {
    let Some(mut plane) = cx
        .beside::<K3sControlPlane>(&*cached)
        .get_opt(&cached.name_any())
        .await?
    else {
        return Ok(Action::await_change());
    };
    let cluster = match owner(&plane, "Cluster") {
        Some(owner) => cx.beside::<Cluster>(&plane).get_opt(owner).await?,
        None => None,
    };
    let paused = is_paused(&plane, cluster.as_ref());
    let Some(cluster) = cluster else {
        // Without their Cluster, Machines cannot be deleted properly, so there is nothing to wait for.
        if is_deleting(&plane) && !paused {
            set_finalizer(&cx, &mut plane, false).await?;
        }
        return Ok(Action::await_change());
    };
    if !paused {
        set_finalizer(&cx, &mut plane, true).await?;
    }

    let pass = Pass {
        cx: &cx,
        plane: &plane,
        cluster: &cluster,
    };
    let mut report = plane.status.clone().unwrap_or_default();
    set_paused(&mut report.conditions, paused, plane.metadata.generation);
    let next = if paused {
        Ok(Some(Action::await_change()))
    } else {
        pass.work(&mut report).await
    };
    if matches!(next, Ok(None)) {
        set_finalizer(&cx, &mut plane, false).await?;
    } else if plane.status.as_ref() != Some(&report) {
        cx.patch_status(&plane, json!(report)).await?;
    }
    Ok(next?.unwrap_or(Action::await_change()))
}

async fn set_finalizer(cx: &Context, plane: &mut K3sControlPlane, wanted: bool) -> Result<()> {
    let mut changed = plane.clone();
    meta::set_finalizer(&mut changed, FINALIZER, wanted);
    if changed.finalizers() != plane.finalizers() {
        let patch = json!({"metadata": {"finalizers": changed.finalizers()}});
        *plane = cx.patch(plane, patch).await?;
    }
    Ok(())
}

impl Pass<'_> {
    /// Gives when to come back, unless the control plane's deletion is complete.
    async fn work(&self, report: &mut K3sControlPlaneStatus) -> Result<Option<Action>> {
        let is_ending = is_deleting(self.plane) || is_deleting(self.cluster);
        let outcome = if is_ending {
            self.wind_down(report).await
        } else {
            self.advance(report).await
        };
        report.selector = self.selector();
        report.observed_generation = self.plane.metadata.generation.unwrap_or_default();
        let mut conditions = Conditions(&mut report.conditions, self.plane.metadata.generation);
        conditions.flag(DELETING, is_deleting(self.plane), "NotDeleting");
        let (why, next) = match outcome {
            Ok(Progress::Settled) if is_ending => return Ok(None),
            Ok(Progress::Settled) => (SETTLED.into(), Ok(HEARTBEAT)),
            Ok(Progress::Waiting(why)) | Err(Error::Blocked(why)) => (why, Ok(SOON)),
            Ok(Progress::Acted(why)) => {
                self.cx.announce(self.plane, why.clone()).await;
                (why, Ok(Duration::from_secs(1)))
            }
            Err(error) if error.is_conflict() => return Err(error),
            Err(error) => (error.why(), Err(error)),
        };
        if is_deleting(self.plane) {
            conditions.set(AVAILABLE, false, DELETING);
        }
        conditions.set(SETTLED, why.reason == SETTLED, why);
        next.map(|delay| Some(Action::requeue(delay)))
    }

    /// The servers go last, since the workers' deletion needs them, and then all at once.
    async fn wind_down(&self, report: &mut K3sControlPlaneStatus) -> Result<Progress> {
        let machines = self.machines().await?;
        status::count(report, &machines);
        let workers = format!(
            "{CLUSTER_NAME_LABEL}={},!{CONTROL_PLANE_LABEL}",
            self.cluster.name_any()
        );
        let workers = ListParams::default().labels(&workers).limit(1);
        let workers = self.cx.beside::<Machine>(self.plane).list(&workers).await?;
        if !is_deleting(self.plane) || (!machines.is_empty() && !workers.items.is_empty()) {
            let message = "the servers are deleted once the cluster's other Machines are gone";
            return Ok(Progress::Waiting(Why::new("WaitingForWorkers", message)));
        }
        for machine in &machines {
            self.release(machine).await?;
            if !is_deleting(machine) {
                self.delete(machine).await?;
            }
        }
        Ok(match machines.first() {
            Some(machine) => Progress::Waiting(status::explain(
                &decide::Wait::Deletion(machine.name_any()),
                None,
                None,
            )),
            None => Progress::Settled,
        })
    }

    fn namespace(&self) -> String {
        self.plane.namespace().unwrap_or_default()
    }

    fn datastore(&self) -> Datastore {
        self.plane.spec.k3s_config_spec.datastore()
    }

    /// The reference by which it controls an object.
    fn owner(&self) -> OwnerReference {
        self.plane.controller_owner_ref(&()).unwrap_or_default()
    }
}
