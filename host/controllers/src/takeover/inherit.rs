//! A KKMachine changes hands: the host that CAPKK gave it gets its claim.

use std::sync::Arc;

use keyway_api::names::MACHINE_FINALIZER;
use keyway_api::{Claim, KKCluster, KKHost, KKMachine, Unadopted};
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use super::{Estate, Instance, TAKEN_OVER, status};
use crate::context::Context;
use crate::host::{listed_as, node_name, set_claim};
use crate::meta::{
    BOOTSTRAP_FAILURE, after_deletion, cluster_name, has_finalizer, is_deleting, is_paused,
    set_finalizer,
};
use crate::report::{Mood, Report};
use crate::runtime::{Group, Key, Next, Reader};

/// Where CAPKK has put a machine.
struct Place {
    name: String,
    instance: Option<Arc<Instance>>,
}

/// Each write wakes the next reconcile, which goes on from there.
pub(super) async fn reconcile(
    cx: &Context,
    reader: &Reader<'_>,
    estate: &Estate,
) -> kube::Result<Next> {
    let kk_machine = &estate.kk_machine;
    let deleting = is_deleting(&**kk_machine);
    if estate.machine.is_none() && !deleting {
        let report = Report::pending("WaitingForMachine", "no Machine owns this KKMachine yet");
        return status::write(cx, estate, &report).await.map(|()| None);
    }
    if let Some(host) = &estate.host {
        return hand_over(cx, estate, Some(host)).await;
    }
    // Without its finalizer it may go at any moment, and would leave a claim behind.
    let protected = !deleting || has_finalizer(&**kk_machine, MACHINE_FINALIZER);
    let Some(place) = place(cx, reader, kk_machine).filter(|_| protected) else {
        return hand_over(cx, estate, None).await;
    };
    let obstacle = match free_host(cx, reader, estate, &place) {
        Ok(host) => {
            let host = set_claim(cx, &host, Some(claim(cx, estate))).await?;
            tracing::info!(host = host.name_any(), "claimed for CAPKK's node");
            return hand_over(cx, estate, Some(&host)).await;
        }
        Err(obstacle) => obstacle,
    };
    // The deletion may be older than any timeout, and its KKHost only a moment away.
    let is_coming = obstacle.mood == Mood::Pending && gets_hosts(estate);
    let deadline =
        (deleting && !is_coming).then(|| after_deletion(&**kk_machine, cx.options.reset_timeout));
    if deadline.is_none_or(|deadline| Instant::now() < deadline) {
        return status::write(cx, estate, &obstacle)
            .await
            .map(|()| deadline);
    }
    hand_over(cx, estate, None).await?;
    let message = format!(
        "gave up on host {}, which stays as CAPKK left it: {}",
        place.name, obstacle.message
    );
    Report::new(Mood::Bad, "HostGivenUp", message)
        .announce(&cx.client, kk_machine.object_ref(&()))
        .await;
    Ok(None)
}

/// Whether the hosts that the machine's KKCluster lists will become KKHosts.
fn gets_hosts(estate: &Estate) -> bool {
    let kk_cluster = estate.kk_cluster.as_deref();
    estate.cluster.is_some() && kk_cluster.is_some_and(|found| !is_deleting(found))
}

fn place(cx: &Context, reader: &Reader<'_>, machine: &KKMachine) -> Option<Place> {
    let key = Key::of(machine);
    let owned = cx
        .inherited
        .group(reader, &Group::HeldBy(&key.name).beside(&key));
    let named = cx
        .inherited
        .get(reader, &key.sibling(&machine.spec.instance_id));
    choose_place(machine, named, owned.into_iter().next())
}

/// `named` is the KKInstance that the machine names, and `owned` one that names the machine.
fn choose_place(
    machine: &KKMachine,
    named: Option<Arc<Instance>>,
    owned: Option<Arc<Instance>>,
) -> Option<Place> {
    let (name, own) = (&machine.spec.instance_id, machine.name_any());
    // CAPKK deletes a KKInstance once its host is clean, and may give the host to another machine.
    let is_left = name.is_empty() || named.is_some() || is_deleting(machine);
    let named = named.filter(|instance| instance.holder().is_none_or(|holder| holder == own));
    match named.or(owned) {
        Some(instance) => Some(Place {
            name: instance.name_any(),
            instance: Some(instance),
        }),
        None if is_left => None,
        None => Some(Place {
            name: name.clone(),
            instance: None,
        }),
    }
}

/// The KKHost that a KKCluster lists under this name.
pub(super) fn listed(
    cx: &Context,
    reader: &Reader<'_>,
    kk_cluster: &Key,
    name: &str,
) -> Option<Arc<KKHost>> {
    [name.to_owned(), format!("{name}.{}", kk_cluster.name)]
        .into_iter()
        .filter_map(|host| cx.hosts.get(reader, &kk_cluster.sibling(host)))
        .find(|host| listed_as(host) == Some((&kk_cluster.name, name)))
}

fn free_host(
    cx: &Context,
    reader: &Reader<'_>,
    estate: &Estate,
    place: &Place,
) -> Result<Arc<KKHost>, Report> {
    let name = &place.name;
    let kk_cluster = estate.kk_cluster.as_ref().ok_or_else(|| {
        Report::pending(
            "WaitingForCluster",
            "the machine's cluster has no KKCluster",
        )
    })?;
    let is_place = |host: &keyway_api::Host| {
        let instance = place.instance.as_ref();
        instance.is_none_or(|instance| instance.is_at(host))
    };
    let listing = cx.listings.of(kk_cluster);
    let mut entries = listing.pool.hosts.iter();
    if !entries.any(|entry| entry.name == *name && is_place(&entry.host)) {
        return Err(not_listed(kk_cluster, place));
    }
    let host = listed(cx, reader, &Key::of(&**kk_cluster), name)
        .filter(|host| is_place(&host.spec.host) && !is_deleting(&**host))
        .filter(|host| !is_paused(&**host, None))
        .ok_or_else(|| Report::pending("Adopting", format!("waiting for KKHost {name}")))?;
    match &host.spec.claim {
        None => Ok(host),
        Some(claim) => Err(Report::new(
            Mood::Bad,
            "HostTaken",
            format!(
                "host {name} has a claim of KKMachine {}. To fix: if this machine came back from an old backup, delete it; the host is left alone",
                claim.machine
            ),
        )),
    }
}

fn not_listed(kk_cluster: &KKCluster, place: &Place) -> Report {
    let address = place
        .instance
        .as_ref()
        .map_or_else(String::new, |found| format!(" at {}", found.spec.address));
    let message = format!(
        "CAPKK put this machine on host {}{address}, which KKCluster {} does not list, or lists twice. To fix: list it once in nodes.instances, with that name and address",
        place.name,
        kk_cluster.name_any()
    );
    Report::new(Mood::Bad, "HostNotListed", message)
}

fn claim(cx: &Context, estate: &Estate) -> Claim {
    let machine = estate.machine.as_deref();
    let kk_cluster = estate.kk_cluster.as_deref();
    let cluster = machine
        .map(|machine| machine.spec.cluster_name.as_str())
        .or(kk_cluster.and_then(cluster_name))
        .unwrap_or_default();
    // If its Machine was forced out, the control plane's version is near enough for a reset.
    let leaders = Group::ControlPlane(cluster).beside(&Key::of(&*estate.kk_machine));
    let versioned = estate.machine.clone();
    let versioned = versioned.or_else(|| cx.machines.peek_group(&leaders).pop());
    Claim {
        machine: estate.kk_machine.name_any(),
        owner: machine.map(ResourceExt::name_any).unwrap_or_default(),
        cluster: cluster.into(),
        token: keyway_engine::Claim::new_token(),
        auth: kk_cluster
            .map(|found| found.spec.nodes.auth.without_credentials())
            .unwrap_or_default(),
        contacted: true,
        // Nothing tells how far CAPKK came with it, so it never runs again.
        bootstrap_started: true,
        adopted: true,
        unadopted: Some(Unadopted {
            kubernetes_version: versioned
                .map(|machine| machine.spec.version.clone())
                .unwrap_or_default(),
            control_plane: machine.is_some_and(|machine| machine.is_control_plane()),
            container_manager: estate.kk_machine.spec.container_manager.clone(),
        }),
        ..Claim::default()
    }
}

/// Marks the KKMachine as ours, and makes it say what one of ours would say in its state.
async fn hand_over(cx: &Context, estate: &Estate, host: Option<&KKHost>) -> kube::Result<Next> {
    let unfinished = host.filter(|_| !status::has_run(estate));
    let change = |machine: &mut KKMachine| {
        let annotations = machine.annotations_mut();
        annotations.insert(TAKEN_OVER.into(), String::new());
        if let Some(host) = unfinished {
            let failure = format!(
                "LeftUnfinished: CAPKK had not finished host {}, and bootstrap data never runs twice. To fix: delete the Machine, which resets the host",
                node_name(host)
            );
            annotations.insert(BOOTSTRAP_FAILURE.into(), failure);
            // CAPKK sets it before it begins; to us it means that the node is up.
            machine.spec.provider_id.clear();
        }
        if host.is_some() {
            set_finalizer(machine, MACHINE_FINALIZER, true);
        }
    };
    cx.kk_machines.update(&estate.kk_machine, change).await?;
    Ok(None)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    fn instance(name: &str, holder: Option<&str>) -> Option<Arc<Instance>> {
        let mut instance = Instance::default();
        instance.metadata.name = Some(name.into());
        instance
            .owner_references_mut()
            .extend(holder.map(|holder| OwnerReference {
                kind: "KKMachine".into(),
                name: holder.into(),
                ..OwnerReference::default()
            }));
        Some(Arc::new(instance))
    }

    fn host_of(
        (id, deleting): (&str, bool),
        named: Option<Arc<Instance>>,
        owned: Option<Arc<Instance>>,
    ) -> Option<String> {
        let mut machine = KKMachine::new("m", Default::default());
        machine.spec.instance_id = id.into();
        machine.metadata.deletion_timestamp = deleting.then_some(Time(Timestamp::UNIX_EPOCH));
        choose_place(&machine, named, owned).map(|place| place.name)
    }

    #[test]
    fn the_instance_tells_the_host_when_the_write_of_its_id_was_lost() {
        let owned = instance("a", Some("m"));
        assert_eq!(host_of(("", false), None, owned.clone()).unwrap(), "a");
        assert_eq!(host_of(("", false), None, None), None);
        // CAPKK then took a second host, which is the one with the provider ID.
        let named = instance("b", Some("m"));
        assert_eq!(host_of(("b", false), named, owned).unwrap(), "b");
    }

    #[test]
    fn a_host_that_capkk_has_cleaned_or_passed_on_is_not_the_machines() {
        assert_eq!(host_of(("a", true), None, None), None);
        for deleting in [false, true] {
            let named = instance("a", Some("heir"));
            assert_eq!(host_of(("a", deleting), named, None), None);
        }
    }

    #[test]
    fn a_restore_that_lost_the_instance_or_its_owners_loses_no_host() {
        assert_eq!(host_of(("a", false), None, None).unwrap(), "a");
        let named = instance("a", None);
        assert_eq!(host_of(("a", true), named, None).unwrap(), "a");
    }
}
