//! Taking a host for a machine.

use std::sync::Arc;

use keyway_api::names::{CONTROL_PLANE_ROLE, WORKER_ROLE};
use keyway_api::{Claim, ClaimState, KKHost, KKMachine};
use kube::ResourceExt;
use kube::api::ListParams;

use super::demand::Demand;
use super::receipt;
use super::reserve::reserved;
use crate::context::Context;
use crate::host::{block_move, put_claim, set_claim};
use crate::job::Family;
use crate::report::{Conditioned, Mood, Report, SHOWN, Standing, some_of};
use crate::runtime::{Group, Key, Reader};
use crate::takeover::Occupied;

/// The one that counts among the hosts that a KKMachine holds. Only a stale backup, or a second
/// controller, can give it more than one.
pub(super) fn foremost<'a>(
    held: &'a [Arc<KKHost>],
    machine: &KKMachine,
) -> Option<&'a Arc<KKHost>> {
    held.iter().max_by_key(|host| {
        let claim = host.spec.claim.as_ref();
        (
            claim.is_some_and(|claim| claim.bootstrap_started),
            receipt::names(machine, host),
            claim.is_some_and(Claim::is_on_machine),
        )
    })
}

/// Has the other hosts cleaned, unless bootstrap data may have made a node of them.
pub(super) async fn shed_extras(
    cx: &Context,
    held: &[Arc<KKHost>],
    machine: &KKMachine,
) -> kube::Result<()> {
    let kept = foremost(held, machine);
    for host in held
        .iter()
        .filter(|host| kept.is_none_or(|kept| !Arc::ptr_eq(host, kept)))
    {
        if let Some(claim) = host
            .spec
            .claim
            .clone()
            .filter(|claim| !claim.bootstrap_started && !claim.adopted)
        {
            set_claim(cx, host, Some(owed(claim))).await?;
        }
    }
    Ok(())
}

/// A claim that has come to nothing: a reset is owed, and there is no Node to wait for.
pub(super) fn owed(claim: Claim) -> Claim {
    Claim {
        state: ClaimState::Dirty,
        owner: String::new(),
        ..claim
    }
}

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
        auth: family.kk_cluster.spec.nodes.auth.without_credentials(),
        ..Claim::default()
    };
    let start = |host: &mut KKHost| {
        put_claim(host, Some(claim));
        // Its job starts in a moment, which would cost another write.
        block_move(host, true);
    };
    let host = cx.hosts.update(&host, start).await?;
    tracing::info!(host = host.name_any(), "claimed");
    Ok(Ok((host, true)))
}

fn pick(cx: &Context, reader: &Reader<'_>, family: &Family) -> Result<Arc<KKHost>, Standing> {
    let demand = Demand {
        cluster: &family.cluster,
        kk_cluster: &family.kk_cluster,
        spec: &family.kk_machine.spec,
        control_plane: family.machine.is_control_plane(),
        domain: &family.machine.spec.failure_domain,
    };
    let key = Key::of(&*family.kk_machine);

    // A Machine that is made again under its old name would otherwise wait for itself to go.
    let left = cx.hosts.arrivals(
        reader,
        &Group::LeftBy(&family.machine.name_any()).beside(&key),
    );
    let find = |name: &str| left.iter().find(|host| host.name_any() == name);
    if let Some((host, true)) = demand.rank(cx, &left)?.best(find, |_| false) {
        return Ok(host.clone());
    }

    let inherited = Occupied::find(cx, reader, &key);
    let mut best = demand.best(cx, reader, |host| inherited.includes(host))?;
    let is_reserving = best.is_some() && !demand.control_plane;
    if is_reserving {
        let reserved = reserved(cx, reader, family);
        let withheld =
            |host: &Arc<KKHost>| inherited.includes(host) || reserved.contains(&host.name_any());
        best = demand.best(cx, reader, withheld)?;
    }
    if let Some((host, true)) = best {
        return Ok(host);
    }
    let resting = demand.resting(cx, reader, SHOWN + 1)?;
    Err(match setback(cx, family, &resting) {
        Some(standing) => standing,
        None if is_reserving => Report::pending(
            "WaitingForHost",
            "the free hosts are kept for a control plane. To fix: add a host",
        )
        .into(),
        None => no_host(cx, reader, family).into(),
    })
}

/// Why the hosts that would suit were let go.
fn setback(cx: &Context, family: &Family, resting: &[Arc<KKHost>]) -> Option<Standing> {
    let failures: Vec<_> = resting
        .iter()
        .take(SHOWN)
        .filter_map(|host| cx.jobs.peek(&Key::of(&**host))?.failure())
        .collect();
    let reason = failures.first()?.fault.reason;
    let mut conditions = family.kk_machine.conditions().iter();
    // In a large pool, each host's turn would otherwise rewrite every machine's status.
    if resting.len() > SHOWN && conditions.any(|shown| shown.reason == reason) {
        return Some(Standing::UNCHANGED);
    }
    Some(Report::new(Mood::Bad, reason, some_of(failures, "; ")).into())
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
