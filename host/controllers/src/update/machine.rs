//! Brings one running node to what its objects ask for, when its turn has come.

use std::sync::Arc;

use keyway_api::{Claim, KKHost, NodeChange, NodeVersions};
use kube::ResourceExt;
use tokio::time::Instant;

use super::change_of;
use super::node::{NodeHandle, POLL};
use super::request::{self, Summons};
use super::turn::{self, Seat};
use super::version::{check_step, describe, is_minor_ahead, is_older, node_versions};
use crate::context::Context;
use crate::host::node_name;
use crate::job::{self, Family, Purpose, State, Work};
use crate::meta::{PENDING_HOOKS, annotation, is_deleting, is_paused, owner};
use crate::report::{Report, Standing};
use crate::runtime::{Group, Key, Reader, Task};

const UPDATE_IN_PROGRESS: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";

/// A machine whose bootstrap data has run, or that has been adopted.
struct Running {
    family: Family,
    host: Arc<KKHost>,
    claim: Claim,
}

/// Gives what the KKMachine is to say of its node.
pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Standing> {
    let held = cx.hosts.peek_group(&Group::HeldBy(&key.name).beside(key));
    let Some(node) = held.first().and_then(|host| running(cx, reader, key, host)) else {
        held.iter().for_each(|host| stop(cx, host));
        return Ok(Standing::UNCHANGED);
    };
    advance(cx, reader, &node).await
}

/// The node, unless it is not one yet, is paused or is on its way out.
fn running(cx: &Context, reader: &Reader<'_>, key: &Key, host: &KKHost) -> Option<Running> {
    let kk_machine = cx
        .kk_machines
        .peek(key)
        .filter(|machine| cx.is_in_charge_of(&**machine) && !machine.spec.provider_id.is_empty())?;
    let host = cx.hosts.get(reader, &Key::of(host))?;
    let claim = host.spec.claim.clone()?;
    let machine = key.sibling(owner(&*kk_machine, "Machine")?);
    let machine = cx.machines.get(reader, &machine)?;
    let cluster_key = key.sibling(&machine.spec.cluster_name);
    let cluster = cx.clusters.get(reader, &cluster_key)?;
    let kk_cluster = cx.infrastructure(reader, &cluster_key)?;
    let paused = is_paused(&*kk_machine, Some(&cluster))
        || is_paused(&*host, None)
        || is_paused(&*kk_cluster, None);
    let leaving = is_deleting(&*kk_machine) || is_deleting(&*machine) || is_deleting(&*cluster);
    let family = Family {
        cluster,
        kk_cluster,
        machine,
        kk_machine,
    };
    let is_known = !claim.installed.versions.kubernetes.is_empty();
    (is_known && !paused && !leaving).then_some(Running {
        family,
        host,
        claim,
    })
}

fn stop(cx: &Context, host: &KKHost) {
    cx.jobs
        .stop_unless(&Key::of(host), |run| !run.purpose.is_in_place());
}

async fn advance(cx: &Arc<Context>, reader: &Reader<'_>, node: &Running) -> kube::Result<Standing> {
    let (family, installed) = (&node.family, &node.claim.installed);
    let summons = match is_called_by_hook(family) {
        true => Summons::Now(family.machine.spec.version.clone()),
        false => request::summons(cx, reader, &family.kk_cluster, &node.host),
    };
    let asked = match &summons {
        Summons::Undecided => return Ok(Standing::UNCHANGED),
        Summons::Now(version) => Some(version.as_str()),
        Summons::Later(_) | Summons::None => None,
    };
    let manager = &family.kk_machine.spec.container_manager;
    let mut refusal = None;
    if let Some(version) = target(asked, installed.change.as_ref()) {
        let wanted = node_versions(version, manager);
        let is_begun = installed.change.as_ref().is_some_and(is_begun_upgrade);
        if wanted != installed.versions || is_begun {
            match check_step(&installed.versions, &wanted) {
                Ok(()) => return upgrade(cx, reader, node, wanted).await,
                Err(fault) if is_begun => return Ok(fault.into()),
                Err(fault) => refusal = Some(fault),
            }
        }
    }
    if let Some(change) = installed
        .change
        .as_ref()
        .filter(|change| change.upgrade_to.is_some())
    {
        return withdraw(cx, reader, node, change).await;
    }
    if let Some(refusal) = refusal {
        return Ok(refusal.into());
    }
    let awaited = match &summons {
        Summons::Now(version) | Summons::Later(version) => version,
        _ => &family.machine.spec.version,
    };
    let awaited = node_versions(awaited, manager);
    let is_behind = awaited != installed.versions;
    // Its upgrade brings the settings too.
    if is_behind && matches!(summons, Summons::Later(_)) && installed.change.is_none() {
        let holders = holders(cx, reader, node);
        let report = turn::obstacle(&seat(cx, &node.host, NodeChange::default()), &holders);
        return Ok(report.unwrap_or_else(turn::waiting).into());
    }
    let settings = cx.updates.fingerprints.of(cx, reader, &family.kk_cluster);
    match settings.await {
        Err((fault, retry)) => Ok(Standing::until(fault, retry)),
        Ok(settings) if settings != installed.settings || installed.change.is_some() => {
            let work = Work::Reconfigure {
                family: family.clone(),
                settings,
            };
            let message = format!(
                "giving host {} new registry or proxy settings",
                node_name(&node.host)
            );
            let working = Report::pending("Reconfiguring", message);
            carry_out(cx, reader, node, None, work, working).await
        }
        // Cluster API has written the new versions, and is about to call the hook.
        Ok(_) if is_behind && annotation(&*family.kk_machine, UPDATE_IN_PROGRESS).is_some() => {
            Ok(turn::waiting().into())
        }
        Ok(_) if is_behind => Ok(differs(&installed.versions, &awaited).into()),
        Ok(_) => Ok(Report::good("UpToDate").into()),
    }
}

/// Cluster API writes the mark with the KKMachine's new spec, and the hook after the Machine's.
fn is_called_by_hook(family: &Family) -> bool {
    let mut hooks = annotation(&*family.machine, PENDING_HOOKS)
        .unwrap_or_default()
        .split(',');
    annotation(&*family.kk_machine, UPDATE_IN_PROGRESS).is_some()
        && hooks.any(|hook| hook.trim() == "UpdateMachine")
}

fn is_begun_upgrade(change: &NodeChange) -> bool {
    change.begun && change.upgrade_to.is_some()
}

/// The version to go to: an upgrade that has begun can be redirected forwards, but not called off.
fn target<'a>(asked: Option<&'a str>, change: Option<&'a NodeChange>) -> Option<&'a str> {
    let begun = change.filter(|change| change.begun);
    match (asked, begun.and_then(|change| change.upgrade_to.as_deref())) {
        (Some(asked), Some(begun)) if is_older(asked, begun) => Some(begun),
        (asked, begun) => asked.or(begun),
    }
}

fn differs(installed: &NodeVersions, stated: &NodeVersions) -> Report {
    let message = format!(
        "the node has {}, and its Machine and KKMachine say {}. To fix: \
         annotate the KKCluster with {}, or replace the Machine",
        describe(installed),
        describe(stated),
        request::ANNOTATION
    );
    Report::pending("VersionDiffers", message)
}

async fn upgrade(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    node: &Running,
    versions: NodeVersions,
) -> kube::Result<Standing> {
    let (family, version) = (&node.family, versions.kubernetes.clone());
    let has_turn = change_of(&node.host).is_some_and(|change| change.upgrade_to.is_some());
    if !has_turn && !family.machine.is_control_plane() && is_ahead(cx, reader, family, &version) {
        let message = format!("a worker gets {version} only after the whole control plane");
        return Ok(Report::pending("WaitingForControlPlane", message).into());
    }
    let message = format!(
        "bringing host {} to {}",
        node_name(&node.host),
        describe(&versions)
    );
    let work = Work::Upgrade {
        family: family.clone(),
        versions,
    };
    let working = Report::pending("Upgrading", message);
    carry_out(cx, reader, node, Some(version), work, working).await
}

/// Whether a node of the control plane is a minor release behind `version`.
fn is_ahead(cx: &Context, reader: &Reader<'_>, family: &Family, version: &str) -> bool {
    let cluster = Key::of(&*family.cluster);
    let group = Group::ControlPlane(&cluster.name).beside(&cluster);
    cx.machines.group(reader, &group).iter().any(|machine| {
        let held = Group::HeldBy(&machine.spec.infrastructure_ref.name).beside(&cluster);
        let hosts = cx.hosts.arrivals(reader, &held);
        let mut claims = hosts.iter().flat_map(|host| &host.spec.claim);
        claims.any(|claim| is_minor_ahead(version, &claim.installed.versions.kubernetes))
    })
}

/// Takes the turn if it is free, and runs the job.
async fn carry_out(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    node: &Running,
    upgrade_to: Option<String>,
    work: Work,
    working: Report,
) -> kube::Result<Standing> {
    let held = node.claim.installed.change.clone();
    let change = NodeChange {
        upgrade_to,
        ..held.clone().unwrap_or_default()
    };
    // A turn for settings may have been passed over, so an upgrade asks again.
    let has_turn =
        held.is_some_and(|held| held.upgrade_to.is_some() == change.upgrade_to.is_some());
    let host = {
        let _asking = cx.updates.turns.lock().await;
        if !has_turn {
            let wish = seat(cx, &node.host, change.clone());
            let obstacle = || turn::obstacle(&wish, &holders(cx, reader, node));
            // Only a node that has to wait stands in line. Once it watches, it looks again.
            if obstacle().is_some() {
                watch_for_turn(cx, reader, node, &wish);
                if let Some(report) = obstacle() {
                    return Ok(report.into());
                }
            }
        }
        set_change(cx, &node.host, Some(change.clone())).await?
    };
    let Some(run) = job::drive(cx, reader, &host, &node.claim, work) else {
        return Ok(Standing::UNCHANGED);
    };
    Ok(match run.state() {
        State::Running(_, Some(earlier)) => Standing::from(&earlier),
        State::Running(_, None) => run.progress().unwrap_or(working).into(),
        State::Failed(failure, retry) => {
            if !change.failed {
                set_change(
                    cx,
                    &host,
                    Some(NodeChange {
                        failed: true,
                        ..change
                    }),
                )
                .await?;
            }
            Standing::until(&failure, retry)
        }
        State::Done | State::Stopped => Standing::UNCHANGED,
    })
}

/// The same nodes hold up all that have no turn and can share none, so one of those watches for all.
fn watch_for_turn(cx: &Context, reader: &Reader<'_>, node: &Running, wish: &Seat) {
    let changing = Group::Changing(&node.claim.cluster).beside(&Key::of(&*node.host));
    if wish.paced || change_of(&node.host).is_some() || reader.stand_in(changing.clone()) {
        cx.hosts.follow_wholly(reader, &changing);
    }
}

/// The other nodes of the cluster that have a turn. Follows only their failures.
fn holders(cx: &Context, reader: &Reader<'_>, node: &Running) -> Vec<Seat> {
    let (own, cluster) = (Key::of(&*node.host), &node.claim.cluster);
    cx.hosts
        .follow_wholly(reader, &Group::Stalled(cluster).beside(&own));
    let all = cx.hosts.peek_group(&Group::Changing(cluster).beside(&own));
    all.into_iter()
        .filter(|host| Key::of(&**host) != own)
        .filter_map(|host| Some(seat(cx, &host, change_of(&host)?.clone())))
        .collect()
}

fn seat(cx: &Context, host: &KKHost, change: NodeChange) -> Seat {
    let owner = host.spec.claim.as_ref().map(|claim| &claim.owner);
    let machine = owner.and_then(|name| cx.machines.peek(&Key::of(host).sibling(name)));
    let is_paced = machine.is_some_and(|machine| {
        !machine.is_control_plane() && annotation(&*machine, PENDING_HOOKS).is_some()
    });
    Seat {
        host: host.name_any(),
        paced: is_paced && change.upgrade_to.is_some(),
        paused: is_paused(host, None),
        change,
    }
}

/// Calls off an upgrade that has not changed the node yet.
async fn withdraw(
    cx: &Context,
    reader: &Reader<'_>,
    node: &Running,
    change: &NodeChange,
) -> kube::Result<Standing> {
    let key = Key::of(&*node.host);
    stop(cx, &node.host);
    let last = cx.jobs.last(reader, &key);
    if last.as_ref().is_some_and(|run| run.is_running()) {
        return Ok(Standing::UNCHANGED);
    }
    // The job may have gone further before it stopped, and that change wakes the next reconcile.
    if cx.hosts.peek(&key).as_deref().and_then(change_of) != Some(change) {
        return Ok(Standing::UNCHANGED);
    }
    if change.draining_since.is_some() {
        let uncordon = async {
            NodeHandle::of(cx, &node.family.machine)
                .await?
                .uncordon()
                .await
        };
        if let Err(fault) = uncordon.await {
            return Ok(Standing::until(fault, Instant::now() + POLL * 5));
        }
    }
    if last.is_some_and(|run| run.purpose == Purpose::Upgrade) {
        cx.jobs.forget(&key);
        cx.queue.wake(Task::Host(key));
    }
    set_change(cx, &node.host, None).await?;
    Ok(Standing::UNCHANGED)
}

async fn set_change(
    cx: &Context,
    host: &Arc<KKHost>,
    change: Option<NodeChange>,
) -> kube::Result<Arc<KKHost>> {
    let set = |host: &mut KKHost| {
        if let Some(claim) = &mut host.spec.claim {
            claim.installed.change = change;
        }
    };
    cx.hosts.update(host, set).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_can_be_called_off_or_lowered_only_until_it_has_begun() {
        let change = |begun| NodeChange {
            upgrade_to: Some("v1.34.3".into()),
            begun,
            ..NodeChange::default()
        };
        let (waiting, begun) = (change(false), change(true));
        assert_eq!(target(None, Some(&waiting)), None);
        assert_eq!(target(Some("v1.34.1"), Some(&waiting)), Some("v1.34.1"));
        assert_eq!(target(None, Some(&begun)), Some("v1.34.3"));
        assert_eq!(target(Some("v1.34.1"), Some(&begun)), Some("v1.34.3"));
        assert_eq!(target(Some("v1.34.4"), Some(&begun)), Some("v1.34.4"));
    }
}
