//! The end of a KKMachine: its host is reset and freed.

use std::sync::Arc;

use keyway_api::names::MACHINE_FINALIZER;
use keyway_api::{Claim, ClaimState, KKCluster, KKHost, KKMachine};
use kube::Resource;
use tokio::time::Instant;

use super::claim;
use super::receipt::{self, Redeemed};
use crate::context::Context;
use crate::host::{node_name, set_claim};
use crate::job::{self, State, Work};
use crate::meta::{after_deletion, has_finalizer, set_finalizer};
use crate::report::{Mood, Report, Standing};
use crate::runtime::{Key, Reader};

/// Returns `None` once there is no status left to write.
pub(super) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    kk_machine: &mut Arc<KKMachine>,
    kk_cluster: Option<Arc<KKCluster>>,
    host: Option<Arc<KKHost>>,
) -> kube::Result<Option<Standing>> {
    if !has_finalizer(&**kk_machine, MACHINE_FINALIZER) {
        return Ok(None);
    }
    let host = match host {
        Some(host) => Some(host),
        None => claim::held_by(cx, &Key::of(&**kk_machine)).await?,
    };
    let Some((claim, host)) = host.and_then(|host| Some((host.spec.claim.clone()?, host))) else {
        if let Redeemed::Soon = receipt::redeem(cx, reader, kk_machine).await? {
            return Ok(Some(Standing::UNCHANGED));
        }
        cx.kk_machines
            .update(kk_machine, |machine| {
                set_finalizer(machine, MACHINE_FINALIZER, false)
            })
            .await?;
        return Ok(None);
    };

    let name = node_name(&host);
    let work = Work::Reset {
        kk_cluster,
        kk_machine: Some(kk_machine.clone()),
    };
    let deadline = after_deletion(&**kk_machine, cx.options.reset_timeout);
    let (state, report) = match job::drive(cx, reader, &host, &claim, work).map(|run| run.state()) {
        None | Some(State::Running(_, None) | State::Stopped) => {
            return Ok(Some(
                Report::pending("Resetting", format!("resetting host {name}")).into(),
            ));
        }
        Some(State::Running(_, Some(earlier))) if Instant::now() < deadline => {
            return Ok(Some(Standing::until(&earlier, deadline)));
        }
        Some(State::Failed(failure, retry)) if Instant::now() < deadline => {
            return Ok(Some(Standing::until(&failure, retry.min(deadline))));
        }
        Some(State::Failed(failure, _) | State::Running(_, Some(failure))) => {
            let message = format!(
                "gave up on host {name}, which stays dirty until a reset succeeds: {failure}"
            );
            (
                ClaimState::Dirty,
                Report::new(Mood::Bad, "HostGivenUp", message),
            )
        }
        Some(State::Done) => (
            ClaimState::Released,
            Report::new(Mood::Good, "HostReset", format!("host {name} is clean")),
        ),
    };
    receipt::discard(cx, kk_machine).await?;
    // This wakes the next reconcile, which finds no host.
    set_claim(cx, &host, Some(Claim { state, ..claim })).await?;
    report
        .announce(&cx.client, kk_machine.object_ref(&()))
        .await;
    Ok(None)
}
