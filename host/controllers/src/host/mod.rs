//! KKHost: its status, and the end of a claim that its KKMachine has left behind.

mod pool;
mod shortlist;
mod status;

use std::sync::Arc;

use keyway_api::names::HOST_FINALIZER;
use keyway_api::{Claim, ClaimState, KKCluster, KKHost};
use kube::api::{DeleteParams, Preconditions};
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

pub(crate) use pool::{Listing, Listings, listed_as, node_name, with_fixed_addresses};
pub(crate) use shortlist::{Offer, Record, Shortlist};
pub(crate) use status::sizes_topic;

use crate::cluster::mark_login;
use crate::context::Context;
use crate::job::{self, Run, State, Work};
use crate::meta::{
    BLOCK_MOVE, OURS, OUTLIVED, after_deletion, annotation, cluster_name, is_deleting, is_paused,
    set_finalizer,
};
use crate::report::{Mood, Report};
use crate::runtime::{Group, Key, Next, Reader};

/// Puts a claim on a host or takes it off, in one write that fails if the host has changed.
pub(crate) async fn set_claim(
    cx: &Context,
    host: &Arc<KKHost>,
    claim: Option<Claim>,
) -> kube::Result<Arc<KKHost>> {
    cx.hosts.update(host, |host| put_claim(host, claim)).await
}

/// The change that [`set_claim`] writes.
pub(crate) fn put_claim(host: &mut KKHost, claim: Option<Claim>) {
    host.spec.claim = claim;
    set_finalizer(
        host,
        HOST_FINALIZER,
        state(host) == Some(ClaimState::Claimed),
    );
}

fn state(host: &KKHost) -> Option<ClaimState> {
    host.spec.claim.as_ref().map(|claim| claim.state)
}

/// Deletes a KKHost, unless it has a claim or gets one meanwhile.
pub(crate) async fn delete_if_free(cx: &Context, host: &KKHost) -> kube::Result<()> {
    if host.spec.claim.is_some() || is_deleting(host) {
        return Ok(());
    }
    let unchanged = DeleteParams::default().preconditions(Preconditions {
        resource_version: host.resource_version(),
        uid: host.uid(),
    });
    let key = Key::of(host);
    cx.hosts
        .api(&key.namespace)
        .delete(&key.name, &unchanged)
        .await
        .map(drop)
}

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    cx.jobs.last(reader, key);
    let ours = |host: &Arc<KKHost>| cx.is_in_charge_of(&**host);
    let Some(mut host) = cx.hosts.peek(key).filter(ours) else {
        cx.jobs.stop(key);
        cx.jobs.forget(key);
        return Ok(None);
    };
    mark_login(cx, key, &host.spec.host.auth);
    host.spec
        .claim
        .iter()
        .for_each(|claim| mark_login(cx, key, &claim.auth));
    let mut claim = host.spec.claim.clone();
    let cluster_key = claim
        .as_ref()
        .map(|claim| claim.cluster.as_str())
        .or(cluster_name(&*host))
        .map(|name| key.sibling(name));
    let cluster = cluster_key
        .as_ref()
        .and_then(|cluster| cx.clusters.get(reader, cluster));
    let paused = is_paused(&*host, cluster.as_deref());
    // The job is looked up before the claim, so that a job for a newer claim is not taken for a stray.
    cx.jobs.stop_unless(key, |run| {
        !paused && cx.hosts.peek(key).is_some_and(|host| run.serves(&host))
    });
    if paused {
        return cx
            .hosts
            .update(&host, |host| block_move(host, is_busy(cx, host)))
            .await
            .map(|_| None);
    }

    let (mut next, mut abandoned) = (None, false);
    if let Some(claim) = claim
        .as_mut()
        .filter(|claim| claim.state != ClaimState::Released)
    {
        let kk_cluster = match listed_as(&host) {
            Some((owner, _)) => cx.kk_clusters.get(reader, &key.sibling(owner)),
            None => cluster_key
                .and_then(|cluster| cx.infrastructure(reader, &cluster))
                .or_else(|| lender(cx, reader, &host, claim)),
        };
        if let Some(kk_cluster) = &kk_cluster {
            claim.auth = kk_cluster.spec.nodes.auth.without_credentials();
        }
        if claim.state == ClaimState::Dirty {
            let work = Work::Reset {
                kk_cluster,
                kk_machine: None,
            };
            match job::drive(cx, reader, &host, claim, work).map(|run| run.state()) {
                Some(State::Done) => claim.state = ClaimState::Released,
                Some(State::Failed(_, retry)) => next = Some(retry),
                _ => {}
            }
        } else if is_deleting(&*host)
            && !cx.kk_machines.exists(reader, &key.sibling(&claim.machine))
        {
            // Nothing would ever end this claim. The machine is left as it is.
            let deadline = after_deletion(&*host, cx.options.reset_timeout);
            (next, abandoned) = (Some(deadline), deadline <= Instant::now());
        }
    }
    // Cluster API deletes the old Node last, and a new one would have its name.
    claim.take_if(|claim| {
        claim.state == ClaimState::Released
            && !cx.machines.exists(reader, &key.sibling(&claim.owner))
    });
    let was_dirty = state(&host) == Some(ClaimState::Dirty);
    let change = |host: &mut KKHost| {
        put_claim(host, claim);
        // With no Cluster to pause, a move could never take the mark off.
        if cluster.is_none() || !awaits_first_job(host, cx.jobs.peek(key).as_deref()) {
            block_move(host, is_busy(cx, host));
        }
        if abandoned {
            set_finalizer(host, HOST_FINALIZER, false);
        }
    };
    host = cx.hosts.update(&host, change).await?;
    if was_dirty && state(&host) != Some(ClaimState::Dirty) {
        Report::new(Mood::Good, "HostCleaned", "the reset that was owed is done")
            .announce(&cx.client, host.object_ref(&()))
            .await;
    }
    if abandoned || (is_deleting(&*host) && host.finalizers().is_empty()) {
        return Ok(None);
    }
    if host.spec.claim.is_none() {
        if annotation(&*host, OUTLIVED).is_some() {
            return delete_if_free(cx, &host).await.map(|()| None);
        }
        next = end_rest(cx, reader, key);
    }
    status::write(cx, reader, &host).await.map(|()| next)
}

/// A KKCluster that may take this dirty host, and lends its login if the claim's has gone.
fn lender(
    cx: &Context,
    reader: &Reader<'_>,
    host: &KKHost,
    claim: &Claim,
) -> Option<Arc<KKCluster>> {
    let (key, login) = (Key::of(host), host.spec.host.auth.or(&claim.auth).login);
    if claim.state != ClaimState::Dirty
        || login != login.without_credentials()
        || !login.private_key_path.is_empty()
        || cx.secrets.exists(reader, &key.sibling(&login.secret))
    {
        return None;
    }
    let mut clusters = cx
        .kk_clusters
        .arrivals(reader, &Group::All.beside(&key))
        .into_iter();
    clusters.find(|cluster| {
        cx.looks_after(&**cluster)
            && keyway_jobs::in_cluster_pool(&cluster.spec.nodes, host.labels()).unwrap_or(false)
    })
}

/// Whether the claim is so new that its job, which the mark against a move is for, has yet to start.
fn awaits_first_job(host: &KKHost, last: Option<&Run>) -> bool {
    let is_new = |claim: &Claim| claim.state == ClaimState::Claimed && !claim.contacted;
    host.spec.claim.as_ref().is_some_and(is_new) && last.is_none_or(|run| !run.serves(host))
}

/// Whether a job works on the machine for a claim.
fn is_busy(cx: &Context, host: &KKHost) -> bool {
    let run = cx.jobs.peek(&Key::of(host));
    host.spec.claim.is_some() && run.is_some_and(|run| run.is_running())
}

/// Makes `clusterctl move` wait for a job. The move's pause ends that job.
pub(crate) fn block_move(host: &mut KKHost, is_busy: bool) {
    match (annotation(host, BLOCK_MOVE), is_busy) {
        (None, true) => drop(
            host.annotations_mut()
                .insert(BLOCK_MOVE.into(), OURS.into()),
        ),
        (Some(OURS), false) => drop(host.annotations_mut().remove(BLOCK_MOVE)),
        _ => {}
    }
}

/// Offers a host that was let go to the waiting machines again, once it is worth another try.
/// If they watched for that themselves, each of them would follow every such host.
fn end_rest(cx: &Context, reader: &Reader<'_>, host: &Key) -> Next {
    let run = cx.jobs.peek(host)?;
    let State::Failed(_, retry) = run.state() else {
        return None;
    };
    if !run.is_due(cx, reader) {
        return Some(retry);
    }
    if run.forgive() {
        cx.hosts.announce_arrival(Group::Free.beside(host));
    }
    None
}
