//! A claimed node gets its ledger.

use std::sync::Arc;

use keyway_api::capi::{Cluster, Machine};
use keyway_api::names::CONTROL_PLANE_LABEL;
use keyway_api::{Claim, KKCluster, KKHost, KKMachine};
use keyway_engine::Fault;
use kube::ResourceExt;

use super::{Estate, Turn, status};
use crate::context::Context;
use crate::host::node_name;
use crate::job::{self, Family, State, Work};
use crate::report::Report;
use crate::runtime::{Key, Reader};

pub(super) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    estate: Estate,
) -> kube::Result<Turn> {
    // An unfinished machine is good for nothing but a reset, which adopts it then.
    let running = !estate.kk_machine.spec.provider_id.is_empty();
    let owed = estate.host.as_ref().filter(|_| running).and_then(|host| {
        let claim = host.spec.claim.as_ref()?;
        claim.unadopted.is_some().then_some((host, claim))
    });
    let Some((host, claim)) = owed else {
        return Ok(Turn::Passed);
    };
    let Some(family) = family(&estate) else {
        let message = "the Machine, its Cluster or its KKCluster is missing";
        status::write(cx, &estate, &Report::pending("WaitingForCluster", message)).await?;
        return Ok(Turn::Taken(None));
    };
    let run = job::drive(cx, reader, host, claim, Work::Adopt { family });
    let adopting = || Report::pending("Adopting", format!("adopting host {}", node_name(host)));
    let failure = run.as_ref().and_then(|run| run.failure());
    let report = failure.as_ref().map_or_else(adopting, Report::from);
    status::write(cx, &estate, &report).await?;
    Ok(Turn::Taken(match run.map(|run| run.state()) {
        Some(State::Failed(_, retry)) => Some(retry),
        _ => None,
    }))
}

fn family(estate: &Estate) -> Option<Family> {
    Some(Family {
        cluster: estate.cluster.clone()?,
        kk_cluster: estate.kk_cluster.clone()?,
        machine: estate.machine.clone()?,
        kk_machine: estate.kk_machine.clone(),
    })
}

/// What to adopt a host as, if that must come before its reset. It is made from the claim,
/// since the Machine may be long gone by the time that the host answers.
pub(crate) fn stand_in(
    cx: &Context,
    host: &KKHost,
    claim: &Claim,
    kk_cluster: Option<&Arc<KKCluster>>,
) -> Result<Option<Family>, Fault> {
    let Some(node) = &claim.unadopted else {
        return Ok(None);
    };
    let kk_cluster = kk_cluster.cloned().ok_or_else(|| {
        Fault::new(
            "WaitingForCluster",
            "CAPKK installed the machine, and the KKCluster that says with what has gone",
            "list the host in a KKCluster of that name again, or reinstall it and delete its KKHost",
        )
    })?;
    let key = Key::of(host);
    let cluster = cx.clusters.peek(&key.sibling(&claim.cluster));
    let cluster = cluster.unwrap_or_else(|| {
        let mut cluster = Cluster::default();
        cluster.metadata.name = Some(claim.cluster.clone());
        Arc::new(cluster)
    });
    let mut machine = Machine::default();
    machine.spec.version.clone_from(&node.kubernetes_version);
    if node.control_plane {
        let labels = machine.labels_mut();
        labels.insert(CONTROL_PLANE_LABEL.into(), String::new());
    }
    let mut kk_machine = KKMachine::new(&claim.machine, Default::default());
    kk_machine.metadata.namespace = Some(key.namespace);
    kk_machine.spec.container_manager = node.container_manager.clone();
    Ok(Some(Family {
        cluster,
        kk_cluster,
        machine: Arc::new(machine),
        kk_machine: Arc::new(kk_machine),
    }))
}
