//! KKMachine: claims a host, has it made a node, and has it reset in the end.

mod claim;
mod delete;
mod demand;
mod provision;
mod receipt;
mod reserve;
mod template;

use std::net::IpAddr;
use std::sync::Arc;

use keyway_api::{KKHost, KKMachine, MachineAddress};
use kube::Resource;

pub(crate) use provision::bootstrap_failure;
pub(crate) use template::reconcile as reconcile_template;

use crate::context::Context;
use crate::host::node_name;
use crate::meta::{
    DELETE_FOR_MOVE, adoption_grace, annotation, cluster_name, is_deleting, is_paused, owner,
};
use crate::report::{Mood, READY, Report, set_paused};
use crate::runtime::{Group, Key, Next, Reader};

/// Where a reconcile has left a machine.
struct Standing {
    /// `None` leaves the `Ready` condition as it is.
    report: Option<Report>,
    next: Next,
}

impl Standing {
    const UNCHANGED: Self = Self {
        report: None,
        next: None,
    };
}

impl From<Report> for Standing {
    fn from(report: Report) -> Self {
        Self {
            report: Some(report),
            next: None,
        }
    }
}

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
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
        return Ok(Some(end));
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
    write_status(cx, &kk_machine, host.as_deref(), paused, standing.report).await?;
    Ok(standing.next)
}

async fn write_status(
    cx: &Context,
    machine: &Arc<KKMachine>,
    host: Option<&KKHost>,
    paused: bool,
    report: Option<Report>,
) -> kube::Result<()> {
    let before = machine
        .status
        .as_ref()
        .map(|status| status.conditions.as_slice())
        .unwrap_or_default();
    let news = report
        .as_ref()
        .filter(|report| report.mood != Mood::Pending && report.is_news(before, READY));
    let change = |machine: &mut KKMachine| {
        let status = machine.status.get_or_insert_default();
        set_paused(&mut status.conditions, paused, machine.metadata.generation);
        if let Some(report) = &report {
            report.set(&mut status.conditions, READY, machine.metadata.generation);
        }
        if let Some(host) = host.filter(|_| !machine.spec.provider_id.is_empty()) {
            status.initialization.provisioned = true;
            status.addresses = addresses(host);
            status
                .failure_domain
                .clone_from(&host.spec.host.failure_domain);
        }
    };
    cx.kk_machines.update_status(machine, change).await?;
    if let Some(news) = news {
        news.announce(&cx.client, machine.object_ref(&())).await;
    }
    Ok(())
}

fn addresses(host: &KKHost) -> Vec<MachineAddress> {
    let address = host.spec.host.address.trim_matches(['[', ']']);
    let internal = Some(host.spec.host.internal_address.as_str())
        .filter(|internal| !internal.is_empty())
        .unwrap_or(address);
    let entry = |side: &str, address: &str| MachineAddress {
        type_: format!(
            "{side}{}",
            if address.parse::<IpAddr>().is_ok() {
                "IP"
            } else {
                "DNS"
            }
        ),
        address: address.into(),
    };
    let mut all = vec![
        entry("Internal", internal),
        MachineAddress {
            type_: "Hostname".into(),
            address: node_name(host),
        },
    ];
    all.extend((address != internal).then(|| entry("External", address)));
    all
}
