//! KKMachine: claims a host, has it made a node, and has it reset in the end.

mod claim;
mod delete;
mod demand;
mod provision;
mod receipt;
mod reserve;
mod status;
mod template;

use std::sync::Arc;

pub(crate) use provision::bootstrap_failure;
use status::Findings;
pub(crate) use template::reconcile as reconcile_template;

use crate::context::Context;
use crate::meta::{
    DELETE_FOR_MOVE, adoption_grace, annotation, cluster_name, is_deleting, is_paused, owner,
};
use crate::report::Standing;
use crate::runtime::{Group, Key, Next, Reader};
use crate::update;

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    let findings = advance(cx, reader, key).await?;
    let node = update::reconcile(cx, reader, key).await;
    if let Some(findings) = findings {
        let report = node.as_ref().ok().and_then(|node| node.report.clone());
        findings.write(cx, reader, report).await?;
    }
    Ok(node?.next)
}

/// Does what is due, up to a running node or a clean host. Gives `None` if no status is to be written.
async fn advance(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Option<Findings>> {
    let held = cx
        .hosts
        .group(reader, &Group::HeldBy(&key.name).beside(key));
    let stop_jobs = || held.iter().for_each(|host| cx.jobs.stop(&Key::of(&**host)));
    let Some(mut kk_machine) = cx
        .kk_machines
        .peek(key)
        .filter(|machine| cx.looks_after(&**machine))
    else {
        stop_jobs();
        return Ok(None);
    };
    let host = claim::foremost(&held, &kk_machine)
        .and_then(|host| cx.hosts.get(reader, &Key::of(&**host)));
    let machine =
        owner(&*kk_machine, "Machine").and_then(|name| cx.machines.get(reader, &key.sibling(name)));
    let claimed_for = host
        .as_ref()
        .and_then(|host| host.spec.claim.as_ref())
        .map(|claim| claim.cluster.as_str());
    let cluster_key = machine
        .as_ref()
        .map(|machine| machine.spec.cluster_name.as_str())
        .or(cluster_name(&*kk_machine))
        .or(claimed_for);
    let cluster_key = cluster_key.map(|name| key.sibling(name));
    let cluster = cluster_key
        .as_ref()
        .and_then(|cluster| cx.clusters.get(reader, cluster));
    let kk_cluster = cluster_key
        .as_ref()
        .and_then(|cluster| cx.infrastructure(reader, cluster));

    let moved = annotation(&*kk_machine, DELETE_FOR_MOVE).is_some();
    let paused = is_paused(&*kk_machine, cluster.as_deref())
        || host.as_ref().is_some_and(|host| is_paused(&**host, None));
    let standing = if moved {
        // It lives on in another management cluster, and so does its node.
        stop_jobs();
        return Ok(None);
    } else if paused {
        stop_jobs();
        Standing::UNCHANGED
    } else if is_deleting(&*kk_machine) {
        match delete::reconcile(cx, reader, &mut kk_machine, kk_cluster, host.clone()).await? {
            Some(standing) => standing,
            None => return Ok(None),
        }
    } else if let Some(end) =
        adoption_grace(&*kk_machine).filter(|_| machine.is_none() && host.is_none())
    {
        reader.again_at(end);
        return Ok(None);
    } else {
        claim::shed_extras(cx, &held, &kk_machine).await?;
        let relatives = provision::Relatives {
            cluster,
            kk_cluster,
            machine,
            host: host.clone(),
        };
        provision::reconcile(cx, reader, &mut kk_machine, relatives).await?
    };
    if let Some(time) = standing.next {
        reader.again_at(time);
    }
    Ok(Some(Findings {
        machine: kk_machine,
        host,
        paused,
        ready: standing.report,
    }))
}
