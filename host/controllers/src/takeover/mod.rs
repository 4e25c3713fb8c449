//! Takes over the nodes that CAPKK made.
//!
//! First the objects change hands, with no login: the KKMachine's host gets a claim, the
//! KKMachine a mark, and CAPKK's KKInstance goes. Then a job gives the machine a ledger.

mod adopt;
mod inherit;
mod instance;
mod occupied;
mod status;

use std::sync::Arc;
use std::time::Duration;

use keyway_api::capi::{Cluster, Machine};
use keyway_api::names::KK_CLUSTER_NAME_LABEL;
use keyway_api::{KKCluster, KKHost, KKMachine};
use kube::ResourceExt;
use tokio::time::Instant;

pub(crate) use adopt::stand_in;
pub(crate) use instance::Instance;
pub(crate) use occupied::{Occupied, group};

use crate::context::Context;
use crate::meta::{annotation, cluster_name, is_deleting, is_paused, label, owner};
use crate::runtime::{Group, Key, Next, Reader};

/// On a KKMachine that came from CAPKK and is ours now. A backup keeps it, so that a restored
/// one is not taken over twice.
const TAKEN_OVER: &str = "keyway.cluster.x-k8s.io/taken-over";
const RETRY: Duration = Duration::from_secs(30);

pub(crate) enum Turn {
    /// The machine is not ready for the ordinary reconcile.
    Taken(Next),
    Passed,
}

/// A KKMachine from CAPKK, with those of its objects that exist.
struct Estate {
    kk_machine: Arc<KKMachine>,
    machine: Option<Arc<Machine>>,
    cluster: Option<Arc<Cluster>>,
    kk_cluster: Option<Arc<KKCluster>>,
    /// The host that has its claim.
    host: Option<Arc<KKHost>>,
}

/// Whether a KKMachine is still CAPKK's. Either of CAPKK's traces may be missing after a restore.
fn is_inherited(machine: &KKMachine, has_instance: bool) -> bool {
    annotation(machine, TAKEN_OVER).is_none()
        && (has_instance || label(machine, KK_CLUSTER_NAME_LABEL).is_some())
}

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Turn> {
    let ours = |machine: &Arc<KKMachine>| cx.is_in_charge_of(&**machine);
    let Some(kk_machine) = cx.kk_machines.peek(key).filter(ours) else {
        return Ok(Turn::Passed);
    };
    let held = Group::HeldBy(&key.name).beside(key);
    let inherited = is_inherited(&kk_machine, cx.inherited.has_members(reader, &held));
    if !inherited && annotation(&*kk_machine, TAKEN_OVER).is_none() {
        return Ok(Turn::Passed);
    }
    let mut estate = estate(cx, reader, kk_machine);
    let host = estate.host.as_deref();
    if is_paused(&*estate.kk_machine, estate.cluster.as_deref())
        || host.is_some_and(|host| is_paused(host, None))
    {
        if !inherited {
            return Ok(Turn::Passed);
        }
        // The ordinary reconcile might find the pause over, and the machine with no host.
        status::pause(cx, &estate.kk_machine).await?;
        return Ok(Turn::Taken(None));
    }
    if inherited {
        return inherit::reconcile(cx, reader, &estate)
            .await
            .map(Turn::Taken);
    }
    estate.kk_machine = status::tidy_machine(cx, &estate.kk_machine).await?;
    if is_deleting(&*estate.kk_machine) {
        return Ok(Turn::Passed);
    }
    adopt::reconcile(cx, reader, estate).await
}

fn estate(cx: &Context, reader: &Reader<'_>, kk_machine: Arc<KKMachine>) -> Estate {
    let key = Key::of(&*kk_machine);
    let held = Group::HeldBy(&key.name).beside(&key);
    let host = cx.hosts.group(reader, &held).pop();
    let machine =
        owner(&*kk_machine, "Machine").and_then(|name| cx.machines.get(reader, &key.sibling(name)));
    let cluster = machine
        .as_ref()
        .map(|machine| machine.spec.cluster_name.as_str())
        .or(cluster_name(&*kk_machine))
        .map(|name| key.sibling(name));
    Estate {
        host: host.and_then(|host| cx.hosts.get(reader, &Key::of(&*host))),
        cluster: cluster
            .as_ref()
            .and_then(|cluster| cx.clusters.get(reader, cluster)),
        kk_cluster: cluster.and_then(|cluster| cx.infrastructure(reader, &cluster)),
        machine,
        kk_machine,
    }
}

/// Clears away what CAPKK left in a KKCluster's status, and its KKInstances, which may outlive it.
pub(crate) async fn reconcile_cluster(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    let kk_cluster = cx.kk_clusters.peek(key);
    let cluster_of =
        |name: Option<&str>| name.and_then(|name| cx.clusters.get(reader, &key.sibling(name)));
    if let Some(kk_cluster) = &kk_cluster {
        let cluster = cluster_of(cluster_name(&**kk_cluster));
        if !cx.looks_after(&**kk_cluster) || is_paused(&**kk_cluster, cluster.as_deref()) {
            return Ok(None);
        }
        status::tidy_cluster(cx, kk_cluster).await?;
    }
    let group = Group::OfCluster(&key.name).beside(key);
    let mut next = None;
    for instance in cx.inherited.peek_group(&group) {
        // It has its KKMachine's annotations of the day that it was made, so none of them counts.
        let paused = cluster_of(cluster_name(&*instance)).is_some_and(|found| found.spec.paused);
        if paused || (kk_cluster.is_none() && !cx.looks_after(&*instance)) {
            continue;
        }
        // One that is stuck must not keep the others' logins in storage, nor hold up the cluster.
        if let Err(error) = instance::retire(cx, reader, &instance).await {
            tracing::warn!(name = instance.name_any(), %error, "cannot clear CAPKK's KKInstance");
            next = Some(Instant::now() + RETRY);
        }
    }
    Ok(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_capkks_by_either_trace_until_it_has_our_mark() {
        let mut machine = KKMachine::default();
        machine.spec.provider_id = "kk:///shop/a".into();
        assert!(!is_inherited(&machine, false), "ours, from a backup");
        assert!(is_inherited(&machine, true));
        machine
            .labels_mut()
            .insert(KK_CLUSTER_NAME_LABEL.into(), "shop".into());
        assert!(is_inherited(&machine, false));
        machine
            .annotations_mut()
            .insert(TAKEN_OVER.into(), String::new());
        assert!(!is_inherited(&machine, true));
    }
}
