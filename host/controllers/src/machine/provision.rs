//! A KKMachine on its way to being a node.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use keyway_api::capi::{Cluster, Machine};
use keyway_api::names::MACHINE_FINALIZER;
use keyway_api::{Claim, KKCluster, KKHost, KKMachine};
use keyway_engine::{Failure, Outlook, Step};
use kube::{Resource, ResourceExt};

use super::receipt::{self, Redeemed};
use super::{claim, status};
use crate::context::Context;
use crate::host::{node_name, set_claim};
use crate::job::{self, Family, Run, State, Work};
use crate::meta::{BOOTSTRAP_FAILURE, annotation, is_deleting, set_finalizer};
use crate::report::{Conditioned, Mood, Report, Standing};
use crate::runtime::{Key, Reader};

const PROVISIONED: &str = "Provisioned";

/// Those of a KKMachine's objects that exist.
pub(super) struct Relatives {
    pub cluster: Option<Arc<Cluster>>,
    pub kk_cluster: Option<Arc<KKCluster>>,
    pub machine: Option<Arc<Machine>>,
    pub host: Option<Arc<KKHost>>,
}

/// `kk_machine` is replaced by its newer versions.
pub(super) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    kk_machine: &mut Arc<KKMachine>,
    relatives: Relatives,
) -> kube::Result<Standing> {
    let held = relatives.host.clone();
    if relatives.machine.is_some() || held.is_some() {
        *kk_machine = cx
            .kk_machines
            .update(kk_machine, |machine| {
                set_finalizer(machine, MACHINE_FINALIZER, true)
            })
            .await?;
    }
    match &held {
        Some(host) => receipt::keep(cx, kk_machine, host).await?,
        None => match receipt::redeem(cx, reader, kk_machine).await? {
            Redeemed::Nothing => {}
            Redeemed::Soon => return Ok(Standing::UNCHANGED),
            Redeemed::Lost(host) => {
                return Ok(lost(&format!("KKHost {host} is missing, or has another claim")).into());
            }
        },
    }
    if let Some(report) = settled(kk_machine, held.as_deref()) {
        return Ok(report.into());
    }
    let family = match family(relatives, kk_machine) {
        Ok(family) => family,
        Err(report) => {
            held.inspect(|host| cx.jobs.stop(&Key::of(&**host)));
            return Ok(report.into());
        }
    };
    let (host, new_claim) = match held {
        Some(host) => (host, false),
        None => match claim::take(cx, reader, &family).await? {
            Ok(claimed) => claimed,
            Err(waiting) => return Ok(waiting),
        },
    };
    let Some(claim) = host.spec.claim.clone() else {
        return Ok(Standing::UNCHANGED);
    };
    let work = Work::Provision {
        family: family.clone(),
        new_claim,
    };
    let Some(run) = job::drive(cx, reader, &host, &claim, work) else {
        return Ok(Standing::UNCHANGED);
    };
    // However many hosts a race or a restore has given the machine, only one is named there.
    if receipt::names(kk_machine, &host) {
        offer_bootstrap_data(cx, reader, &family, &run);
    }

    let name = node_name(&host);
    Ok(match run.state() {
        State::Running(_, Some(earlier)) => Standing {
            report: unless_shown(kk_machine, &earlier),
            next: None,
        },
        State::Running(stage, None) => status::progress(stage, &name).into(),
        State::Stopped => Standing::UNCHANGED,
        State::Done => {
            let finish = |machine: &mut KKMachine| {
                machine.spec.provider_id = keyway_jobs::provider_id(&claim.cluster, &name);
                machine.spec.instance_id.clone_from(&name);
            };
            *kk_machine = cx.kk_machines.update(kk_machine, finish).await?;
            tracing::info!(host = name, "provisioned");
            Report::good(PROVISIONED).into()
        }
        State::Failed(failure, _) if failure.fault.outlook == Outlook::Final => {
            let report = Report::from(&failure);
            let note = |machine: &mut KKMachine| {
                machine.annotations_mut().insert(
                    BOOTSTRAP_FAILURE.into(),
                    format!("{}: {}", report.reason, report.message),
                );
            };
            *kk_machine = cx.kk_machines.update(kk_machine, note).await?;
            report.into()
        }
        State::Failed(failure, retry) => {
            let_go_if_useless(cx, kk_machine, &host, claim, &run, &failure).await?;
            Standing {
                report: unless_shown(kk_machine, &failure),
                next: Some(retry),
            }
        }
    })
}

/// A failure that repeats may be shown already, among those of other hosts.
fn unless_shown(machine: &KKMachine, failure: &Failure) -> Option<Report> {
    let report = Report::from(failure);
    let mut conditions = machine.conditions().iter();
    let current = |shown: &Condition| shown.observed_generation == machine.metadata.generation;
    (!conditions.any(|shown| current(shown) && shown.message.contains(&report.message)))
        .then_some(report)
}

/// The report of a machine whose bootstrap data has ended, for good or ill. It needs no login.
fn settled(machine: &KKMachine, host: Option<&KKHost>) -> Option<Report> {
    if let Some(report) = bootstrap_failure(machine) {
        return Some(report);
    }
    let id = &machine.spec.provider_id;
    (!id.is_empty()).then(|| match host {
        Some(_) => Report::good(PROVISIONED),
        None => lost(&format!("no KKHost is claimed for {id}")),
    })
}

fn lost(cause: &str) -> Report {
    let message = format!("{cause}. To fix: restore the KKHost, or delete the Machine");
    Report::new(Mood::Bad, "HostNotFound", message)
}

/// Why a machine's bootstrap data has failed, if it has.
pub(crate) fn bootstrap_failure(machine: &KKMachine) -> Option<Report> {
    let (reason, message) = annotation(machine, BOOTSTRAP_FAILURE)?.split_once(": ")?;
    Some(Report::new(Mood::Bad, reason, message))
}

fn family(relatives: Relatives, kk_machine: &Arc<KKMachine>) -> Result<Family, Report> {
    let machine = relatives.machine.ok_or_else(|| {
        Report::pending("WaitingForMachine", "no Machine owns this KKMachine yet")
    })?;
    let missing = |what: &str| {
        Report::pending(
            "WaitingForCluster",
            format!("cluster {} has no {what}", machine.spec.cluster_name),
        )
    };
    let cluster = relatives.cluster.ok_or_else(|| missing("Cluster object"))?;
    let kk_cluster = relatives.kk_cluster.ok_or_else(|| missing("KKCluster"))?;
    if kk_cluster.spec.endpoint(None).is_none()
        && cluster.spec.control_plane_endpoint.host.is_empty()
    {
        return Err(missing("endpoint"));
    }
    if is_deleting(&*machine)
        || is_deleting(&*cluster)
        || (is_deleting(&*kk_cluster) && relatives.host.is_none())
    {
        return Err(Report::pending(
            "Deleting",
            "the Machine or its cluster is being deleted",
        ));
    }
    keyway_jobs::kubernetes_version(&machine.spec.version)?;
    Ok(Family {
        cluster,
        kk_cluster,
        machine,
        kk_machine: kk_machine.clone(),
    })
}

fn offer_bootstrap_data(cx: &Context, reader: &Reader<'_>, family: &Family, run: &Run) {
    let name = family.machine.spec.bootstrap.data_secret_name.as_ref();
    let name = name.filter(|name| {
        !name.is_empty()
            && family
                .cluster
                .status
                .initialization
                .infrastructure_provisioned
    });
    run.offer_bootstrap(name.map(|name| {
        let key = run.host.sibling(name);
        let version = cx
            .secrets
            .get(reader, &key)
            .and_then(|secret| secret.meta().resource_version.clone());
        (key, version)
    }));
}

/// Gives up a host that is unfit, or out of reach before any plugin changed it.
async fn let_go_if_useless(
    cx: &Context,
    kk_machine: &mut Arc<KKMachine>,
    host: &Arc<KKHost>,
    claim: Claim,
    run: &Run,
    failure: &Failure,
) -> kube::Result<()> {
    let out_of_reach = failure.step == Step::Connect && claim.plugins.is_empty();
    let unfit = failure.fault.outlook == Outlook::Unfit;
    if claim.bootstrap_started || !(unfit || out_of_reach) {
        return Ok(());
    }
    // An attempt that we know nothing of may have left a ledger.
    let touched = claim.contacted || !run.left_untouched();
    let owed = (!unfit && touched).then(|| claim::owed(claim));
    receipt::discard(cx, kk_machine).await?;
    set_claim(cx, host, owed).await.map(drop)
}
