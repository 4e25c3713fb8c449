//! KKHost: its status, and the end of a claim that its KKMachine has left behind.

mod pool;
mod status;

use std::sync::Arc;

use keyway_api::names::HOST_FINALIZER;
use keyway_api::{Claim, ClaimState, KKHost};
use kube::Resource;

pub(crate) use pool::{Listing, Listings, listed_as, node_name};

use crate::context::Context;
use crate::job::{self, State, Work};
use crate::meta::{
    DELETE_FOR_MOVE, annotation, cluster_name, is_deleting, is_paused, set_finalizer,
};
use crate::report::{Mood, Report};
use crate::runtime::{Group, Key, Next, Reader};

/// Puts a claim on a host or takes it off, in one write that fails if the host has changed.
pub(crate) async fn set_claim(
    cx: &Context,
    host: &Arc<KKHost>,
    claim: Option<Claim>,
) -> kube::Result<Arc<KKHost>> {
    let in_use = claim
        .as_ref()
        .is_some_and(|claim| claim.state == ClaimState::Claimed);
    let change = |host: &mut KKHost| {
        host.spec.claim = claim;
        set_finalizer(host, HOST_FINALIZER, in_use);
    };
    cx.hosts.update(host, change).await
}

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    cx.jobs.last(reader, key);
    let Some(mut host) = cx.hosts.peek(key).filter(|host| cx.looks_after(&**host)) else {
        cx.jobs.stop(key);
        cx.jobs.forget(key);
        return Ok(None);
    };
    let mut claim = host.spec.claim.clone();
    let cluster_key = claim
        .as_ref()
        .map(|claim| claim.cluster.as_str())
        .or(cluster_name(&*host))
        .map(|name| key.sibling(name));
    let cluster = cluster_key
        .as_ref()
        .and_then(|cluster| cx.clusters.get(reader, cluster));
    let paused =
        is_paused(&*host, cluster.as_deref()) || annotation(&*host, DELETE_FOR_MOVE).is_some();
    // The job is looked up before the claim, so that a job for a newer claim is not taken for a stray.
    cx.jobs.stop_unless(key, |run| {
        !paused && cx.hosts.peek(key).is_some_and(|host| run.serves(&host))
    });
    if paused {
        return Ok(None);
    }

    let mut next = None;
    if let Some(dirty) = claim
        .as_mut()
        .filter(|claim| claim.state == ClaimState::Dirty)
    {
        let kk_cluster = match listed_as(&host) {
            Some((owner, _)) => cx.kk_clusters.get(reader, &key.sibling(owner)),
            None => cluster_key.and_then(|cluster| cx.infrastructure(reader, &cluster)),
        };
        match job::drive(
            cx,
            reader,
            &host,
            dirty,
            Work::Reset {
                kk_cluster,
                kk_machine: None,
            },
        )
        .map(|run| run.state())
        {
            Some(State::Done) => dirty.state = ClaimState::Released,
            Some(State::Failed(_, retry)) => next = Some(retry),
            _ => {}
        }
    }
    // Cluster API deletes the old Node last, and a new one would have its name.
    claim.take_if(|claim| {
        claim.state == ClaimState::Released
            && !cx.machines.exists(reader, &key.sibling(&claim.owner))
    });
    let is_dirty = |host: &KKHost| {
        host.spec
            .claim
            .as_ref()
            .is_some_and(|claim| claim.state == ClaimState::Dirty)
    };
    let was_dirty = is_dirty(&host);
    host = set_claim(cx, &host, claim).await?;
    if host.spec.claim.is_none() {
        next = end_rest(cx, reader, key);
    }
    if was_dirty && !is_dirty(&host) {
        Report::new(Mood::Good, "HostCleaned", "the reset that was owed is done")
            .announce(&cx.client, host.object_ref(&()))
            .await;
    }
    if !is_deleting(&*host)
        || !host
            .meta()
            .finalizers
            .as_deref()
            .unwrap_or_default()
            .is_empty()
    {
        status::write(cx, reader, &host).await?;
    }
    Ok(next)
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
