//! The statuses of CAPKK's objects, until they are like ours.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use keyway_api::conditions::{self, set_paused};
use keyway_api::{KKCluster, KKMachine};

use super::Estate;
use crate::context::Context;
use crate::meta::is_deleting;
use crate::report::{Conditioned, Mood, READY, Report};

const INSTANCE_READY: &str = "InstanceReady";
/// Nobody would ever update these again.
const CAPKK_CONDITIONS: [&str; 4] = [
    INSTANCE_READY,
    "ExternalLoadBalancerReady",
    "CallKKInstanceInPlaceUpgrade",
    "AllKKInstancesUpgradeCompleted",
];

/// Whether CAPKK brought the node up. Cluster API copies the provider ID to the Machine only
/// then, and there it survives a move.
pub(super) fn has_run(estate: &Estate) -> bool {
    let copied = estate.machine.as_ref().map(|found| &found.spec.provider_id);
    copied.is_some_and(|id| !id.is_empty())
        || conditions::is(estate.kk_machine.conditions(), INSTANCE_READY, true)
}

/// Says what the takeover of a machine waits for.
pub(super) async fn write(cx: &Context, estate: &Estate, report: &Report) -> kube::Result<()> {
    let machine = &estate.kk_machine;
    // Past the change of hands, only a node that is up comes here.
    let claimed = estate.host.is_some() && estate.machine.is_some();
    let up = (claimed || has_run(estate)) && !is_deleting(&**machine);
    // Its node works, and a rollout would delete all machines that are not ready at once.
    let mood = if up { Mood::Good } else { report.mood };
    let shown = Report {
        mood,
        ..report.clone()
    };
    let change = |machine: &mut KKMachine| {
        let (status, generation) = (
            machine.status.get_or_insert_default(),
            machine.metadata.generation,
        );
        set_paused(&mut status.conditions, false, generation);
        shown.set(&mut status.conditions, READY, generation);
        status.initialization.provisioned |= up;
    };
    cx.kk_machines.update_status(machine, change).await?;
    report.warn_if_news(&cx.client, &**machine, READY).await;
    Ok(())
}

pub(super) async fn pause(cx: &Context, machine: &Arc<KKMachine>) -> kube::Result<()> {
    let change = |machine: &mut KKMachine| {
        let status = machine.status.get_or_insert_default();
        set_paused(&mut status.conditions, true, machine.metadata.generation);
    };
    cx.kk_machines
        .update_status(machine, change)
        .await
        .map(drop)
}

fn is_capkks(condition: &Condition) -> bool {
    CAPKK_CONDITIONS.contains(&condition.type_.as_str())
}

pub(super) async fn tidy_machine(
    cx: &Context,
    machine: &Arc<KKMachine>,
) -> kube::Result<Arc<KKMachine>> {
    let change = |machine: &mut KKMachine| {
        if let Some(status) = &mut machine.status {
            status.conditions.retain(|found| !is_capkks(found));
        }
    };
    cx.kk_machines.update_status(machine, change).await
}

pub(super) async fn tidy_cluster(cx: &Context, cluster: &Arc<KKCluster>) -> kube::Result<()> {
    // Every KKCluster comes here, and one with many hosts is too large to compare for nothing.
    if !cluster.conditions().iter().any(is_capkks) {
        return Ok(());
    }
    let change = |cluster: &mut KKCluster| {
        let status = cluster.status.get_or_insert_default();
        status.conditions.retain(|found| !is_capkks(found));
    };
    cx.kk_clusters
        .update_status(cluster, change)
        .await
        .map(drop)
}
