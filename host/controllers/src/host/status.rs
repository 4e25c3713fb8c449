//! What `kubectl get kkhosts` shows.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use keyway_api::{Claim, ClaimState, HostPhase, KKHost, KKHostStatus};
use keyway_engine::Step;
use keyway_model::Facts;
use tokio::time::Instant;

use super::listed_as;
use crate::context::Context;
use crate::job::{Run, State};
use crate::machine::bootstrap_failure;
use crate::meta::{after, is_deleting};
use crate::report::{Mood, READY, Report};
use crate::runtime::{Key, Reader, Topic};

/// How long a host that came with its cluster may be expected to be claimed.
const CLAIM_EXPECTED: Duration = Duration::from_secs(60);

/// A change to the size or architecture of any host in this key's namespace.
pub(crate) fn sizes_topic(key: &Key) -> Topic {
    Topic::Object("sizes", key.sibling(""))
}

pub(super) async fn write(
    cx: &Context,
    reader: &Reader<'_>,
    host: &Arc<KKHost>,
) -> kube::Result<()> {
    let run = cx.jobs.peek(&Key::of(&**host));
    let (phase, report) = match &host.spec.claim {
        None => free(cx, reader, host, run.as_deref()),
        Some(claim) => taken(cx, reader, host, claim, run.as_deref()),
    };
    let mut status = host.status.clone().unwrap_or_default();
    let was_at_ease = status.reason.is_empty()
        && matches!(
            status.phase,
            None | Some(HostPhase::Available | HostPhase::Provisioning)
        );
    status.phase = Some(phase);
    let generation = host.metadata.generation.filter(|_| is_avoided(phase));
    report.set(&mut status.conditions, READY, generation);
    (status.reason, status.message) = match report.mood {
        Mood::Bad => (report.reason, report.message),
        _ => Default::default(),
    };
    if let Some(facts) = run.and_then(|run| run.facts()) {
        describe(&mut status, &facts);
    }
    let is_mere_progress = was_at_ease && status.reason.is_empty() && is_passing(host, phase);
    if host.status.as_ref() == Some(&status) || (is_mere_progress && !reader.may_show_progress()) {
        return Ok(());
    }
    let change = |host: &mut KKHost| host.status = Some(status);
    let written = cx.hosts.update_status(host, change).await?;
    let [old, new] = [host, &written].map(|host| {
        let measured = host
            .status
            .as_ref()
            .filter(|status| !status.arch.is_empty());
        measured.map(|status| (&status.arch, &status.capacity))
    });
    if old != new {
        cx.queue.publish(&sizes_topic(&Key::of(&**host)));
    }
    Ok(())
}

/// Whether a later phase is about to replace this one.
fn is_passing(host: &KKHost, phase: HostPhase) -> bool {
    match phase {
        HostPhase::Available if host.status.is_none() && listed_as(host).is_some() => {
            after(host.metadata.creation_timestamp.as_ref(), CLAIM_EXPECTED) > Instant::now()
        }
        _ => phase == HostPhase::Provisioning,
    }
}

fn is_avoided(phase: HostPhase) -> bool {
    matches!(phase, HostPhase::Unreachable | HostPhase::Unfit)
}

/// What an earlier controller found wrong with a free host, if the KKHost is still the same.
fn inherited(host: &KKHost) -> Option<(HostPhase, Report)> {
    let status = host.status.as_ref()?;
    let mut conditions = status.conditions.iter();
    let is_current = conditions.any(|shown| shown.observed_generation == host.metadata.generation);
    let phase = status
        .phase
        .filter(|phase| is_current && is_avoided(*phase))?;
    Some((
        phase,
        Report::new(Mood::Bad, &status.reason, &status.message),
    ))
}

fn free(
    cx: &Context,
    reader: &Reader<'_>,
    host: &KKHost,
    run: Option<&Run>,
) -> (HostPhase, Report) {
    if host.spec.maintenance {
        return (HostPhase::Maintenance, Report::pending("Maintenance", ""));
    }
    if let Some(run) = run
        && let State::Failed(failure, _) = run.state()
    {
        run.inputs.follow(cx, reader);
        if !run.inputs.have_changed(cx) {
            let phase = if run.facts().is_none() && failure.step == Step::Connect {
                HostPhase::Unreachable
            } else {
                HostPhase::Unfit
            };
            return (phase, Report::from(&failure));
        }
    }
    inherited(host)
        .filter(|_| run.is_none())
        .unwrap_or_else(|| (HostPhase::Available, Report::good("Available")))
}

fn taken(
    cx: &Context,
    reader: &Reader<'_>,
    host: &KKHost,
    claim: &Claim,
    run: Option<&Run>,
) -> (HostPhase, Report) {
    let failure = run
        .filter(|run| run.serves(host))
        .and_then(Run::failure)
        .map(|failure| Report::from(&failure));
    let holder = Key::of(host).sibling(&claim.machine);
    let (phase, report) = match claim.state {
        ClaimState::Released => {
            return (
                HostPhase::Released,
                Report::pending(
                    "Released",
                    format!("waiting until Machine {} has gone", claim.owner),
                ),
            );
        }
        ClaimState::Dirty => (
            HostPhase::Dirty,
            Report::pending("Dirty", "a reset is owed"),
        ),
        ClaimState::Claimed => match cx.kk_machines.get(reader, &holder) {
            None => {
                let message = format!(
                    "KKMachine {} holds the host but does not exist. To fix: restore it, or set spec.claim.state to Dirty to have the host reset",
                    claim.machine
                );
                let phase = if claim.bootstrap_started {
                    HostPhase::Provisioned
                } else {
                    HostPhase::Provisioning
                };
                return (phase, Report::new(Mood::Bad, "HolderNotFound", message));
            }
            Some(machine) if is_deleting(&*machine) => {
                (HostPhase::Cleaning, Report::pending("Resetting", ""))
            }
            Some(machine) if machine.spec.provider_id.is_empty() => (
                HostPhase::Provisioning,
                bootstrap_failure(&machine).unwrap_or_else(|| Report::pending("Provisioning", "")),
            ),
            Some(_) if is_deleting(host) => {
                let message = format!(
                    "the KKHost has been deleted, and stays while it is a node. To fix: delete Machine {}",
                    claim.owner
                );
                (
                    HostPhase::Provisioned,
                    Report::new(Mood::Bad, "InUse", message),
                )
            }
            Some(_) => (HostPhase::Provisioned, Report::good("Provisioned")),
        },
    };
    (phase, failure.unwrap_or(report))
}

fn describe(status: &mut KKHostStatus, facts: &Facts) {
    status.arch.clone_from(&facts.arch);
    status.os = facts
        .os_release
        .get("PRETTY_NAME")
        .or(facts.os_release.get("ID"))
        .cloned()
        .unwrap_or_default();
    status.machine_id.clone_from(&facts.machine_id);
    let sizes = [
        ("cpu", facts.cpus.into()),
        ("memory", facts.memory_bytes),
        ("ephemeral-storage", facts.free_disk_bytes),
    ];
    status.capacity = sizes
        .map(|(name, size)| (name.to_owned(), Quantity(size.to_string())))
        .into();
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use keyway_api::conditions::now;
    use kube::ResourceExt;

    use super::*;
    use crate::meta::LISTED_AS;

    #[test]
    fn only_a_newly_listed_host_may_wait_to_be_shown_as_available() {
        let mut host = KKHost::default();
        host.metadata.creation_timestamp = Some(now());
        assert!(!is_passing(&host, HostPhase::Available));
        host.annotations_mut()
            .insert(LISTED_AS.into(), "shop/a".into());
        assert!(is_passing(&host, HostPhase::Available));
        assert!(!is_passing(&host, HostPhase::Maintenance));
        host.metadata.creation_timestamp = Some(Time(now().0 - CLAIM_EXPECTED));
        assert!(!is_passing(&host, HostPhase::Available));
    }
}
