//! Taking a host for a machine.

use std::sync::Arc;

use keyway_api::names::{CONTROL_PLANE_ROLE, WORKER_ROLE};
use keyway_api::{Claim, ClaimState, KKHost};
use keyway_engine::Fault;
use kube::ResourceExt;
use kube::api::ListParams;

use super::Standing;
use super::choose::{Choice, Offer, Record, Wish, choose};
use crate::context::Context;
use crate::host::set_claim;
use crate::job::{Family, Run};
use crate::meta::is_paused;
use crate::report::{Mood, Report, SHOWN, some_of};
use crate::runtime::{Group, Key, Reader};

/// The host that a KKMachine holds, asked of the API server: a cache may not have the claim yet.
pub(super) async fn held_by(cx: &Context, kk_machine: &Key) -> kube::Result<Option<Arc<KKHost>>> {
    let named = ListParams::default().fields(&format!("spec.claim.machine={}", kk_machine.name));
    let hosts = cx.hosts.api(&kk_machine.namespace).list(&named).await?;
    let in_use = |host: &KKHost| {
        host.spec
            .claim
            .as_ref()
            .is_some_and(|claim| claim.state == ClaimState::Claimed)
    };
    Ok(hosts
        .into_iter()
        .find(in_use)
        .map(|host| cx.hosts.learn(host)))
}

/// The machine's host and whether the claim is new, or why it has to wait.
pub(super) async fn take(
    cx: &Context,
    reader: &Reader<'_>,
    family: &Family,
) -> kube::Result<Result<(Arc<KKHost>, bool), Standing>> {
    // A machine that has to wait costs no request.
    if let Err(waiting) = pick(cx, reader, family) {
        return Ok(Err(waiting));
    }
    let key = Key::of(&*family.kk_machine);
    if let Some(host) = held_by(cx, &key).await? {
        return Ok(Ok((host, false)));
    }
    let _choosing = cx.choosing.lock().await;
    let host = match pick(cx, reader, family) {
        Ok(host) => host,
        Err(waiting) => return Ok(Err(waiting)),
    };
    let claim = Claim {
        machine: key.name,
        owner: family.machine.name_any(),
        cluster: family.cluster.name_any(),
        token: keyway_engine::Claim::new_token(),
        ..Claim::default()
    };
    let host = set_claim(cx, &host, Some(claim)).await?;
    tracing::info!(host = host.name_any(), "claimed");
    Ok(Ok((host, true)))
}

fn pick(cx: &Context, reader: &Reader<'_>, family: &Family) -> Result<Arc<KKHost>, Standing> {
    let key = Key::of(&*family.kk_machine);
    let mut hosts = cx.hosts.arrivals(reader, &Group::Free.beside(&key));
    // A Machine that is made again under its old name would otherwise wait for itself to go.
    hosts.extend(cx.hosts.arrivals(
        reader,
        &Group::LeftBy(&family.machine.name_any()).beside(&key),
    ));
    hosts.retain(|host| cx.looks_after(&**host) && !is_paused(&**host, None));
    let Survey { offers, resting } = survey(cx, family, &hosts).map_err(Report::from)?;

    let endpoint = family
        .kk_cluster
        .spec
        .endpoint(None)
        .unwrap_or_else(|| family.cluster.spec.control_plane_endpoint.clone());
    let control_plane = family.machine.is_control_plane();
    let reserve = if control_plane {
        0
    } else {
        reserve(cx, reader, family)
    };
    let choice = choose(
        &Wish {
            control_plane,
            endpoint: &endpoint.host,
            reserve,
        },
        &offers,
    );
    if let Choice::Take(index) = choice
        && let Some(host) = offers
            .get(index)
            .and_then(|offer| hosts.iter().find(|host| std::ptr::eq(&***host, offer.host)))
    {
        return Ok(host.clone());
    }
    Err(match setback(family, &resting) {
        Some(standing) => standing,
        None if choice == Choice::Reserved => Report::pending(
            "WaitingForHost",
            "the free hosts are kept for the control plane. To fix: add a host",
        )
        .into(),
        None => no_host(cx, reader, family).into(),
    })
}

/// Why the hosts that would suit were let go.
fn setback(family: &Family, resting: &[Arc<Run>]) -> Option<Standing> {
    let failures: Vec<_> = resting
        .iter()
        .take(SHOWN)
        .filter_map(|run| run.failure())
        .collect();
    let reason = failures.first()?.fault.reason;
    let mut conditions = family
        .kk_machine
        .status
        .iter()
        .flat_map(|status| &status.conditions);
    // In a large pool, each host's turn would otherwise rewrite every machine's status.
    if resting.len() > SHOWN && conditions.any(|shown| shown.reason == reason) {
        return Some(Standing::UNCHANGED);
    }
    Some(Report::new(Mood::Bad, reason, some_of(failures, "; ")).into())
}

#[derive(Default)]
struct Survey<'a> {
    offers: Vec<Offer<'a>>,
    /// The failed attempts on hosts that would suit.
    resting: Vec<Arc<Run>>,
}

fn survey<'a>(
    cx: &Context,
    family: &Family,
    hosts: &'a [Arc<KKHost>],
) -> Result<Survey<'a>, Fault> {
    let listing = cx.listings.of(&family.kk_cluster);
    let mut survey = Survey::default();
    for host in hosts {
        if !listing.includes(host)? {
            continue;
        }
        let preference = preference(family, host)?;
        let record = match cx
            .jobs
            .peek(&Key::of(&**host))
            .filter(|run| run.has_failed())
        {
            None => Record::Clear,
            Some(run) if run.is_forgiven() => Record::Due,
            Some(run) => {
                survey
                    .resting
                    .extend((preference.is_some() && !host.spec.maintenance).then_some(run));
                Record::Resting
            }
        };
        survey.offers.push(Offer {
            host,
            preference,
            record,
            position: listing.position(host).unwrap_or(usize::MAX),
        });
    }
    Ok(survey)
}

fn preference(family: &Family, host: &KKHost) -> Result<Option<usize>, Fault> {
    let domain = &family.machine.spec.failure_domain;
    let preference = keyway_jobs::preference(
        &family.kk_machine.spec,
        family.machine.is_control_plane(),
        &host.spec.host,
        host.labels(),
    )?;
    Ok(preference.filter(|_| domain.is_empty() || *domain == host.spec.host.failure_domain))
}

/// How many hosts the control plane has yet to claim.
fn reserve(cx: &Context, reader: &Reader<'_>, family: &Family) -> usize {
    let cluster = Key::of(&*family.cluster);
    let machines = cx
        .machines
        .group(reader, &Group::ControlPlane(&cluster.name).beside(&cluster));
    let desired = match &family.cluster.status.control_plane {
        Some(status) => status.desired_replicas,
        // Cluster API is about to say how many.
        None if !family.cluster.spec.control_plane_ref.name.is_empty() => return usize::MAX,
        None => 0,
    };
    let housed = machines.iter().filter(|machine| {
        cx.hosts.has_members(
            reader,
            &Group::HeldBy(&machine.spec.infrastructure_ref.name).beside(&cluster),
        )
    });
    desired.max(machines.len()) - housed.count()
}

fn no_host(cx: &Context, reader: &Reader<'_>, family: &Family) -> Report {
    let cluster = Key::of(&*family.cluster);
    // A host that this machine let go may be stuck in its cleaning, and says why.
    let dirty = cx.hosts.group(
        reader,
        &Group::OwedBy(&family.kk_machine.name_any()).beside(&cluster),
    );
    if let Some(failure) = dirty
        .iter()
        .find_map(|host| cx.jobs.last(reader, &Key::of(&**host))?.failure())
    {
        return Report::from(&failure);
    }
    let (spec, domain) = (&family.kk_machine.spec, &family.machine.spec.failure_domain);
    let role = match spec.roles.as_slice() {
        [] if family.machine.is_control_plane() => CONTROL_PLANE_ROLE.into(),
        [] => WORKER_ROLE.into(),
        roles => roles.join(" or "),
    };
    let selector = if spec.host_selector.is_some() {
        " and the labels of hostSelector"
    } else {
        ""
    };
    let place = if domain.is_empty() {
        String::new()
    } else {
        format!(" in failure domain {domain}")
    };
    let cause = format!(
        "no free host of cluster {} has the role {role}{selector}{place}",
        cluster.name
    );
    Report::pending(
        "WaitingForHost",
        format!("{cause}. To fix: add one, or see `kubectl get kkhosts`"),
    )
}
